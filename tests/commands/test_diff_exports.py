"""`diff` between a trained model and its exports."""

import copy
import json

import numpy as np
import peft
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch import nn

import ontogeny

TEMPLATE = (
    "{% for m in messages %}<turn>{{ m.role[0] }}{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<turn>a{% endif %}"
)
LETTERS = "abcdefghuĠ"
TURN, END = len(LETTERS) + 1, len(LETTERS) + 2


def tokenizer(template=TEMPLATE):
    vocabulary = {each: at for at, each in enumerate([*LETTERS, "uu", "<turn>", "<end>"])}
    backend = Tokenizer(models.BPE(vocabulary, merges=[("u", "u")]))
    backend.pre_tokenizer, backend.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<turn>", eos_token="<end>", chat_template=template
    )


def chats(count=16, seed=0):
    asked = ("".join(each) for each in np.random.default_rng(seed).choice(list(LETTERS[:8]), (count, 3)))
    return [
        {"messages": [{"role": "user", "content": each}, {"role": "assistant", "content": "bcb"}]}
        for each in asked
    ]


def saved(folder, model, template=TEMPLATE):
    for part in (model, tokenizer(template)):
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A folder with `base` and its LoRA `adapter`, and their merger."""
    folder = tmp_path_factory.mktemp("tuned")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=END + 1, bos_token_id=TURN, eos_token_id=END, initializer_range=0.2, **sizes
    )
    base = transformers.AutoModelForCausalLM.from_pretrained(
        saved(folder / "base", transformers.LlamaForCausalLM(config))
    )
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
    ids = torch.tensor(
        tokenizer().apply_chat_template([each["messages"] for each in chats(32, 1)], return_dict=False)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimiser.zero_grad()
        model(input_ids=ids, labels=ids).loss.backward()
        optimiser.step()
    saved(folder / "adapter", model)
    return folder, model.merge_and_unload()


def diffed(old, new, **options):
    return ontogeny.diff(old, new, **{"test": chats()} | options, progress=False)


def differing(report):
    return {each.subject: each.severity for each in report.diagnosis if each.code == "export_differs"}


def test_a_merged_model_in_half_precision_is_equivalent_and_keeps_the_gain(tuned, tmp_path):
    folder, merged = tuned
    report = diffed(folder / "adapter", saved(tmp_path, copy.deepcopy(merged).half()), base=folder / "base")
    answer, test = report.diff, report.diff.curves[0]
    assert (answer.verdict, answer.margin, answer.settings, answer.same_answers) == (
        "equivalent",
        0.01,
        (),
        1,
    )
    assert not answer.identical and not report.diagnosis and "export_differs" in report.checked
    assert answer.base_loss == pytest.approx(diffed(folder / "base", tmp_path).diff.curves[0].old)
    assert answer.gain_kept.mean == pytest.approx(
        (answer.base_loss - test.new) / (answer.base_loss - test.old)
    )


def test_an_export_in_half_precision_is_also_scored_in_that_precision(tuned, tmp_path):
    exact = saved(tmp_path / "exact", tuned[1])
    cast = saved(tmp_path / "cast", copy.deepcopy(tuned[1]).bfloat16())
    report, served = diffed(exact, cast), diffed(exact, cast, dtype="bfloat16").diff
    answer, test = report.diff, report.diff.curves[0]
    assert answer.change_as_stored.mean == pytest.approx(served.curves[0].new - test.old, abs=1e-6)
    assert abs(answer.change_as_stored.mean - answer.change.mean) > 1e-5
    assert "If NEW also computes in bfloat16, the change is" in str(report)
    assert served.stored_dtype is None and diffed(cast, cast).diff.stored_dtype is None


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"eos_token_id": TURN - 1}, {"eos_token_id": "problem"}),
        ({"eos_token_id": [END, TURN - 1]}, {}),
        ({"no_repeat_ngram_size": 1}, {"no_repeat_ngram_size": "problem"}),
        ({"do_sample": True}, {"do_sample": "caution"}),
        ({"template": TEMPLATE.replace("<turn>", "<turn> ")}, {"chat_template": "problem"}),
        ({"template": TEMPLATE.replace("<turn>", "<turn>h h ")}, {"chat_template": "problem"}),
        ({"template": None}, {"chat_template": "problem"}),
        ({"template": TEMPLATE + "{# A comment. #}"}, {}),
    ],
)
def test_a_setting_is_a_finding_only_if_it_changes_rows_or_answers(tuned, tmp_path, change, found):
    model = copy.deepcopy(tuned[1]).bfloat16()
    model.generation_config.update(**change)
    report = diffed(
        tuned[0] / "adapter", saved(tmp_path, model, change.get("template", TEMPLATE)), margin=0.1
    )
    assert [each.name for each in report.diff.settings] == [
        name.replace("template", "chat_template") for name in change
    ]
    assert differing(report) == found and (report.diff.verdict == "equivalent") == (not found)
    assert "texts_differ" not in {each.code for each in report.warnings}
    if "eos_token_id" in found:
        assert report.diff.same_answers == 0


def test_another_rotary_base_is_a_problem_and_fails_the_gate(tuned, tmp_path):
    config = saved(tmp_path, tuned[1]) / "config.json"
    config.write_text(config.read_text().replace("10000.0", "50.0"))
    report = diffed(tuned[0] / "adapter", tmp_path, fail_on="export_differs")
    assert differing(report) == {"rope_theta": "problem"} and report.failed_on == ("export_differs",)


def test_a_fine_tune_may_change_the_settings_of_its_base(tuned, tmp_path):
    report = diffed(tuned[0] / "base", saved(tmp_path, tuned[1], TEMPLATE.replace("<turn>", "<turn> ")))
    assert report.diff.settings and not differing(report)


def test_a_significant_change_within_the_margin_is_not_worse():
    x = np.random.default_rng(0).normal(size=(200, 1)).astype(np.float32)
    old, new = nn.Linear(1, 1), nn.Linear(1, 1)
    for model, bias in ((old, 3.0), (new, 3.003)):
        model.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([bias])})
    answer = diffed(old, new, test=(x, x[:, 0])).diff
    assert (answer.verdict, answer.margin) == ("equivalent", pytest.approx(0.09))
    assert diffed(old, new, test=(x, x[:, 0]), margin=0.001).diff.verdict == "worse"


def test_what_cannot_be_unpacked_is_refused_by_name(tuned, tmp_path, monkeypatch):
    for module in ("quantised", "gguf"):
        monkeypatch.setattr(
            f"ontogeny._models.loading.{module}.find_spec", lambda name: name == "accelerate" or None
        )
    config = saved(tmp_path, tuned[1]) / "config.json"
    for method, told in (("awq", "quantised with awq"), ("bitsandbytes", "pip install bitsandbytes")):
        config.write_text(
            json.dumps(json.loads(config.read_text()) | {"quantization_config": {"quant_method": method}})
        )
        with pytest.raises(ontogeny.InputError, match=told):
            diffed(tuned[0] / "adapter", tmp_path)
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(ontogeny.InputError, match="pip install gguf"):
        diffed(tuned[0] / "adapter", tmp_path / "model.gguf")


@pytest.mark.long
def test_an_nf4_export_gets_the_loss_that_bitsandbytes_gives(tuned, tmp_path):
    pytest.importorskip("bitsandbytes")
    bits = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    packed = transformers.AutoModelForCausalLM.from_pretrained(
        saved(tmp_path / "merged", tuned[1]), quantization_config=bits, device_map="cpu"
    )
    packed.generation_config.eos_token_id = TURN
    report = diffed(tuned[0] / "adapter", saved(tmp_path / "nf4", packed), loss_on="all")
    ids = torch.tensor(
        tokenizer().apply_chat_template([each["messages"] for each in chats()], return_dict=False)
    )
    assert report.diff.curves[0].new == pytest.approx(packed(ids, labels=ids).loss.item(), rel=0.01)
    assert not report.diff.identical and differing(report) == {"eos_token_id": "problem"}


@pytest.mark.long
def test_a_gguf_file_is_read_with_its_own_settings(tuned, tmp_path):
    pytest.importorskip("gguf")
    from tests.gguf_files import write_gguf

    (folder, merged), beside = tuned, saved(tmp_path / "merged", tuned[1])
    write_gguf(tmp_path / "model.gguf", merged, tokenizer(), "F32")
    (alone := tmp_path / "alone").mkdir()
    (tmp_path / "model.gguf").rename(alone / "model.gguf")
    answer = diffed(folder / "adapter", alone).diff
    assert (answer.verdict, answer.settings, answer.same_answers) == ("equivalent", (), 1)
    assert answer.change.mean == pytest.approx(0, abs=1e-5)
    changes = {"eos": TURN, "template": TEMPLATE.replace("<turn>", "<turn> ")}
    report = diffed(
        folder / "adapter", write_gguf(beside / "q4.gguf", merged, tokenizer(), "Q4_0", **changes)
    )
    assert differing(report) == {"chat_template": "problem", "eos_token_id": "problem"}
    (alone / "model.gguf").write_bytes(b"GGUF and nothing else")
    with pytest.raises(ontogeny.InputError, match="cannot load this GGUF file"):
        diffed(folder / "adapter", alone)


@pytest.mark.parametrize("loss_on", [None, "all"])
def test_it_says_when_the_prompts_are_not_scored(tuned, loss_on):
    told = " ".join(str(diffed(tuned[0] / "base", tuned[0] / "adapter", loss_on=loss_on)).split())
    assert ("counts the answers only" in told) == (loss_on is None)

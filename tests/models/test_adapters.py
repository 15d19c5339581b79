import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import ontogeny
from ontogeny._models.loading import base_model
from ontogeny._models.loading.loader import Loader, content_key
from ontogeny._models.runs.find import find_run
from ontogeny._tasks.registry import TASKS
from tests import tiny
from tests.models.cases import assert_same_weights, load, with_notes

IDS = torch.tensor([[1, 5, 2, 7]])


def adapted(base, seed, kind="CAUSAL_LM", **options):
    torch.manual_seed(seed)
    auto = (
        transformers.AutoModelForCausalLM
        if kind == "CAUSAL_LM"
        else transformers.AutoModelForSequenceClassification
    )
    config = peft.LoraConfig(task_type=kind, r=2, init_lora_weights=False, target_modules=["dense"])
    return peft.get_peft_model(auto.from_pretrained(base, **options), config).eval()


@pytest.fixture
def base(tmp_path):
    tiny.language_model("gpt_neox").save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    return tmp_path / "base"


def test_adapters_in_any_order_equal_their_live_models(base, tmp_path):
    live, recorder = [adapted(base, seed) for seed in (0, 1)], ontogeny.Recorder(tmp_path / "run")
    paths = [recorder.record(model, step) for step, model in enumerate(live)]
    assert not torch.allclose(live[0](IDS).logits, live[1](IDS).logits, atol=0.01)
    for index in (0, 1, 0):
        torch.testing.assert_close(load(paths[index])(IDS).logits, live[index](IDS).logits, atol=1e-4, rtol=0)
    report = ontogeny.profile(
        tmp_path / "run", train=[tiny.TEXT], test=[tiny.TEXT[:999]], only="trust", progress=False
    )
    assert [each.status for each in report.runs[0].checkpoints] == ["ok", "ok"]


def test_a_changed_base_changes_the_key_and_an_absent_one_is_named(base, tmp_path):
    adapted(base, 0).save_pretrained(tmp_path / "adapter")
    (checkpoint,) = find_run(tmp_path / "adapter").checkpoints
    before = content_key(checkpoint)
    tiny.language_model("gpt_neox", seed=1).save_pretrained(base)
    assert content_key(checkpoint) != before
    base.rename(tmp_path / "moved")
    with pytest.raises(ontogeny.InputError, match="base_model_name_or_path"):
        find_run(tmp_path / "adapter")


@pytest.mark.parametrize("lost", ["score", "lora_B"])
def test_a_classifier_s_adapter_needs_all_its_tensors(base, tmp_path, lost):
    live, file = adapted(base, 0, "SEQ_CLS", num_labels=3), tmp_path / "adapter/adapter_model.safetensors"
    live.save_pretrained(file.parent)
    torch.testing.assert_close(load(file.parent)(IDS).logits, live(IDS).logits, atol=1e-4, rtol=0)
    save_file({key: tensor for key, tensor in load_file(file).items() if lost not in key}, file)
    with pytest.raises(ontogeny.InputError, match=f"{lost}.weight' is missing"):
        load(file.parent)


def test_a_classifier_without_architectures_is_known_by_its_head_and_zero_3_by_its_empty_tensors(
    base, tmp_path
):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(base).eval()
    model.save_pretrained(tmp_path / "own")
    config, file = tmp_path / "own/config.json", tmp_path / "own/model.safetensors"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"architectures": None}))
    torch.testing.assert_close(load(file.parent)(IDS).logits, model(IDS).logits)
    save_file({key: torch.zeros(0) for key in load_file(file)}, file)
    with pytest.raises(ontogeny.InputError, match="zero_to_fp32"):
        load(file.parent)


def trained(model, config, folder):
    """With every weight that would be trained moved, and saved."""
    torch.manual_seed(0)
    live = peft.get_peft_model(model, config).eval()
    for weight in live.parameters():
        if weight.requires_grad:
            weight.data += 0.2 * torch.randn_like(weight)
    live.save_pretrained(folder)
    return live


def fresh(base):
    return transformers.AutoModelForCausalLM.from_pretrained(base)


def assert_same_logits(model, live):
    torch.testing.assert_close(model(IDS).logits, live(IDS).logits, atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("grown", [False, True])
@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox"])
@pytest.mark.parametrize(
    "settings",
    [
        lambda embedding, head: {"target_modules": [head]},
        lambda embedding, head: {"target_modules": [embedding]},
        lambda embedding, head: {"modules_to_save": [embedding, head]},
        lambda embedding, head: {"trainable_token_indices": [1, 31]},
        lambda embedding, head: {"use_dora": True, "bias": "all"},
    ],
)
def test_tied_layers_and_added_tokens_score_as_they_were_trained(tmp_path, kind, settings, grown):
    tiny.language_model(kind).save_pretrained(tmp_path / "base")
    model = fresh(tmp_path / "base")
    model.resize_token_embeddings(40 if grown else 32)
    names = {module: name.rpartition(".")[2] for name, module in model.named_modules()}
    chosen = settings(names[model.get_input_embeddings()], names[model.get_output_embeddings()])
    live = trained(model, peft.LoraConfig(task_type="CAUSAL_LM", r=2, **chosen), tmp_path / "adapter")
    loaded, codes, _ = with_notes(load, tmp_path / "adapter")
    # With lm_head as its target PEFT saves no untied input embeddings, so their new rows are lost.
    lost = grown and kind == "gpt_neox" and chosen == {"target_modules": ["lm_head"]}
    assert codes == ["embeddings_not_saved"] * lost
    ids = torch.tensor([[1, 31, 39 if grown and not lost else 2, 7]])
    known = slice(32 if lost else None)
    torch.testing.assert_close(
        loaded(ids).logits[..., known], live(ids).logits[..., known], atol=1e-4, rtol=0
    )
    start = Loader(torch.device("cpu"), tasks=TASKS).load(find_run(tmp_path / "adapter").base)
    assert start(ids).logits.shape == live(ids).logits.shape
    torch.testing.assert_close(start(IDS).logits[..., :32], fresh(tmp_path / "base")(IDS).logits)


def test_a_merge_that_changes_the_logits_is_undone(base, tmp_path, monkeypatch):
    live = trained(fresh(base), peft.LoraConfig(r=2), tmp_path / "adapter")
    assert not any("lora" in key for key in load(tmp_path / "adapter").state_dict())
    monkeypatch.setattr("peft.tuners.lora.Linear.get_delta_weight", lambda layer, name: torch.zeros(()))
    assert_same_logits(load(tmp_path / "adapter"), live)


def test_added_tokens_whose_embeddings_are_lost_get_a_warning(base, tmp_path):
    model, tokenizer = fresh(base), tiny.tokenizer()
    tokenizer.add_tokens(["<a>", "<b>", "<c>"])
    model.resize_token_embeddings(len(tokenizer))
    live = peft.get_peft_model(model, peft.LoraConfig(r=2))
    live.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    tokenizer.save_pretrained(tmp_path / "adapter")
    loaded, codes, _ = with_notes(load, tmp_path / "adapter")
    assert loaded(IDS).logits.shape[-1] == len(tokenizer) and codes == ["embeddings_not_saved"]


def test_the_base_is_fetched_at_its_revision(base, tmp_path, monkeypatch):
    tiny.language_model("gpt_neox", seed=1).save_pretrained(tmp_path / "main")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, revision, **_: tmp_path / revision)
    live = trained(fresh(base), peft.LoraConfig(r=2), tmp_path / "adapter")
    file = tmp_path / "adapter/adapter_config.json"
    named = {"base_model_name_or_path": "someone/revised", "revision": "base"}
    file.write_text(json.dumps(json.loads(file.read_text()) | named))
    assert_same_logits(load(tmp_path / "adapter"), live)
    assert find_run(tmp_path / "adapter").base.path == "someone/revised@base"


def test_the_base_is_read_once_and_stays_as_it_was(base, tmp_path, monkeypatch):
    reads, read = [], base_model.load_pretrained
    monkeypatch.setattr(base_model, "load_pretrained", lambda *a, **k: reads.append(a) or read(*a, **k))
    for step in (1, 2):
        adapted(base, step).save_pretrained(tmp_path / f"run/checkpoint-{step}")
    run, loader = find_run(tmp_path / "run"), Loader(torch.device("cpu"), tasks=TASKS)
    models = [loader.load(checkpoint) for checkpoint in (*run.checkpoints, run.base)]
    assert len(reads) == 1 and run.base.step == 0
    assert_same_weights(models[-1], fresh(base))
    assert len(set(map(content_key, (*run.checkpoints, run.base)))) == 3
    tiny.language_model("gpt_neox", seed=1).save_pretrained(base)
    assert_same_weights(loader.load(run.base), fresh(base))


def test_a_base_without_the_adapter_s_head_is_no_checkpoint(base, tmp_path):
    adapted(base, 0, "SEQ_CLS", num_labels=3).save_pretrained(tmp_path / "adapter")
    assert find_run(tmp_path / "adapter").base is None and find_run(base).base is None


def test_prompt_tuning_is_refused_by_name(base, tmp_path):
    trained(fresh(base), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), tmp_path / "a")
    with pytest.raises(ontogeny.InputError, match="PROMPT_TUNING"):
        load(tmp_path / "a")

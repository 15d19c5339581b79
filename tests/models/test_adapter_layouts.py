"""Adapters as trainers and users leave them, each against the model that was saved."""

import shutil
from argparse import Namespace

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import ontogeny
from ontogeny._models.loading.loader import Loader
from ontogeny._models.runs.find import find_run
from ontogeny._tasks.registry import TASKS
from tests import tiny
from tests.models.cases import SMALL, edit, load, steps_in, vision_wrapper, with_notes
from tests.models.stand_in_hub import NAME, Hub
from tests.models.test_adapters import IDS, assert_same_logits, fresh, trained
from tests.models.test_hub import finished, started

ROWS = torch.randint(30, (40, 12), generator=torch.Generator().manual_seed(0))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run/checkpoint-5"


@pytest.fixture
def live(tmp_path, folder):
    for part in (tiny.language_model("gpt_neox"), tiny.tokenizer()):
        part.save_pretrained(tmp_path / "base")
    return trained(fresh(tmp_path / "base"), peft.LoraConfig(task_type="CAUSAL_LM", r=2), folder)


def loss_of(model):
    return pytest.approx(model(input_ids=ROWS, labels=ROWS).loss.item(), abs=1e-4)


def profiled(run, **options):
    report = ontogeny.profile(run, test=ROWS.numpy(), only="trust", progress=False, **options)
    return {each.step: each.test_loss for each in report.runs[0].checkpoints}


@pytest.mark.parametrize("name", ["sql", "task_1"])
def test_a_named_adapter_is_found_in_its_subfolder(live, folder, name):
    shutil.move(folder, staged := folder.with_name("staged"))
    for each in (name, "reference"):
        shutil.copytree(staged, folder / each)
    shutil.rmtree(staged)
    assert steps_in(folder.parent) == steps_in(folder) == [5]
    assert_same_logits(load(folder.parent), live)
    (folder / "reference").rename(folder / "chat")
    with pytest.raises(ontogeny.InputError, match="several adapters"):
        find_run(folder.parent)


@pytest.mark.parametrize(("merged", "has_base"), [(True, True), (True, False), (False, True)])
def test_a_whole_model_beside_the_adapter_gets_the_adapter_once(live, folder, tmp_path, merged, has_base):
    expected = live(IDS).logits
    (live.merge_and_unload() if merged else fresh(tmp_path / "base")).save_pretrained(
        folder, max_shard_size="8KB"
    )
    if not has_base:
        shutil.rmtree(tmp_path / "base")
    torch.testing.assert_close(load(folder.parent)(IDS).logits, expected, atol=1e-4, rtol=0)


def test_an_adapter_saved_into_its_base_s_folder(live, tmp_path):
    live.save_pretrained(tmp_path / "base")
    assert_same_logits(load(tmp_path / "base"), live)


@pytest.mark.parametrize("before", ["base_model.", "gpt_neox.", "attention."])
def test_a_compiled_adapter(live, folder, before):
    file = folder / "adapter_model.safetensors"
    save_file(
        {key.replace(before, f"_orig_mod.{before}"): e.clone() for key, e in load_file(file).items()}, file
    )
    assert_same_logits(load(folder), live)


@pytest.mark.parametrize("kind", ["SEQ_2_SEQ_LM", "SEQ_CLS", "FEATURE_EXTRACTION", None])
def test_the_base_says_the_task_of_an_adapter_without_a_head(live, folder, kind):
    edit(folder / "adapter_config.json", task_type=kind)
    assert_same_logits(load(folder), live)


def test_an_adapter_on_a_wrapper_for_images(tmp_path, folder):
    vision_wrapper().save_pretrained(tmp_path / "wrapper")
    model = transformers.AutoModelForImageTextToText.from_pretrained(tmp_path / "wrapper")
    live = trained(model, peft.LoraConfig(task_type="CAUSAL_LM", r=2, target_modules=["v_proj"]), folder)
    assert profiled(folder.parent) == {0: loss_of(vision_wrapper()), 5: loss_of(live)}


def test_a_base_that_moved_is_given(live, folder, tmp_path):
    moved = (tmp_path / "base").rename(tmp_path / "moved")
    (tmp_path / "base").mkdir()
    with pytest.raises(ontogeny.InputError, match="--base"):
        find_run(folder.parent)
    assert profiled(folder.parent, base=moved) == {0: loss_of(fresh(moved)), 5: loss_of(live)}


def test_the_export_of_a_compiled_adapter_on_a_moved_base_loads_in_peft(tmp_path, folder):
    tiny.language_model("gpt_neox").save_pretrained(tmp_path / "base")
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, modules_to_save=["lm_head", "embed_out"])
    live, counting = peft.get_peft_model(fresh(tmp_path / "base"), config), torch.arange(12)
    rows, optimiser = (ROWS[:, :1] + counting) % 16, torch.optim.Adam(live.parameters(), 0.02)
    for _ in range(40):
        optimiser.zero_grad()
        live(input_ids=rows, labels=rows).loss.backward()
        optimiser.step()
    live.eval().save_pretrained(folder)
    file, moved = folder / "adapter_model.safetensors", (tmp_path / "base").rename(tmp_path / "moved")
    save_file({f"_orig_mod.{key}": each.clone() for key, each in load_file(file).items()}, file)
    data = {"train": rows.numpy(), "test": ((ROWS[:, :1] + counting.roll(6)) % 16).numpy()}
    ontogeny.profile(
        folder, base=moved, steps=[5], export=tmp_path / "ship", only="trust", progress=False, **data
    )
    assert_same_logits(peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "ship"), live)


def test_a_base_that_is_at_hand_is_not_replaced_by_the_given_start(live, folder, tmp_path):
    (start := tiny.language_model("gpt_neox", seed=1)).save_pretrained(tmp_path / "start")
    assert profiled(folder.parent, base=tmp_path / "start") == {0: loss_of(start), 5: loss_of(live)}


def test_a_relative_base_is_found_from_any_working_directory(live, folder):
    edit(folder / "adapter_config.json", base_model_name_or_path="./base")
    assert_same_logits(load(folder), live)


@pytest.mark.parametrize("told", ["saved", "given", "not at all"])
def test_a_decoder_s_classifier_skips_what_training_padded_with(tmp_path, folder, told):
    config = transformers.LlamaConfig(vocab_size=32, eos_token_id=tiny.END, initializer_range=0.3, **SMALL)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path / "llama")
    tokenizer = tiny.tokenizer()
    tokenizer.pad_token = "</s>" if told == "not at all" else "<s>"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "llama", pad_token_id=tokenizer.pad_token_id
    )
    live = trained(model, peft.LoraConfig(task_type="SEQ_CLS", r=2), folder)
    if told == "saved":
        tokenizer.save_pretrained(folder.parent)
    ids = torch.tensor([[1, 5, 2, tiny.START], [1, 5, 2, tiny.END]])
    loaded = load(folder.parent, tokenizer=tokenizer if told == "given" else None)
    torch.testing.assert_close(loaded(ids).logits, live(ids).logits, atol=1e-4, rtol=0)


def test_qlora_without_bitsandbytes_is_warned_of(live, folder, monkeypatch):
    monkeypatch.setattr("ontogeny._models.loading.quantised.find_spec", lambda name: None)
    _, codes, assumed = with_notes(find_run, folder)
    assert not codes and "without quantisation" in assumed
    (folder / "README.md").write_text("- load_in_8bit: False\n- load_in_4bit: True\n")
    assert with_notes(find_run, folder)[1] == ["unquantised_base"]
    (folder / "README.md").unlink()
    for bits in ({"load_in_4bit": True}, Namespace(_load_in_4bit=True)):
        torch.save(Namespace(model_init_kwargs={"quantization_config": bits}), folder / "training_args.bin")
        assert with_notes(find_run, folder)[1] == ["unquantised_base"]


@pytest.mark.parametrize("told", ["recorded", "given"])
def test_qlora_is_scored_on_the_quantised_base(folder, tmp_path, told):
    pytest.importorskip("bitsandbytes")
    tiny.language_model("gpt_neox").save_pretrained(base := tmp_path / "base")
    bits = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        base, quantization_config=bits, device_map="cpu"
    )
    model.save_pretrained(tmp_path / "quantised")
    live = trained(model, peft.LoraConfig(r=2), folder)
    if told == "recorded":
        model.config.save_pretrained(folder)
    run = find_run(folder, base=find_run(tmp_path / "quantised") if told == "given" else None)
    assert_same_logits(Loader(torch.device("cpu"), tasks=TASKS).load(run.checkpoints[0]), live.train())


@pytest.mark.long
def test_an_adapter_on_the_hub(live, folder, tmp_path):
    (tmp_path / "test.txt").write_text(tiny.TEXT[:3000])
    files = {file.name: file.read_bytes() for file in folder.iterdir()}
    with Hub({"main": files, "step5": files}) as hub:
        runs = (folder.parent, NAME, f"{NAME}@main")
        reports = [finished(started(hub, tmp_path, run, f"out{at}"))[0] for at, run in enumerate(runs)]
        hub.shutdown()
    local, *remote = ([each["test_loss"] for each in report["runs"][0]["checkpoints"]] for report in reports)
    assert len(set(local)) == 2 and remote == [local, local]

import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import ontogeny
from ontogeny._models.find import find_run
from ontogeny._models.loader import content_key
from tests import tiny
from tests.models.cases import load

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

"""No field of a checkpoint's files imports or runs code without --trust-remote-code."""

import json
import sys
from contextlib import suppress

import peft
import pytest
import transformers

from ontogeny import InputError
from ontogeny._models.loading.tokenizers import find_tokenizer
from ontogeny._models.run import UnreadableError
from tests import tiny
from tests.models.cases import assert_same_weights, edit, load, vision_wrapper
from tests.models.test_adapters import assert_same_logits, fresh, trained


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A model beside the module `marker`, which can be imported, and leaves a file if it is."""
    for part in (tiny.language_model("gpt_neox"), tiny.tokenizer()):
        part.save_pretrained(folder := tmp_path / "model")
    (folder / "marker.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("builtins.input", lambda question: "y")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    yield folder
    sys.modules.pop("marker", None)
    assert not (tmp_path / "ran").exists()


def test_an_adapter_s_modules_are_not_imported(folder, tmp_path):
    live = trained(fresh(folder), peft.LoraConfig(r=2), tmp_path / "adapter")
    edit(
        tmp_path / "adapter/adapter_config.json",
        megatron_config={"num_layers": 1},
        megatron_core="marker",
        auto_mapping={"parent_library": "marker", "base_model_class": "Model"},
    )
    assert_same_logits(load(tmp_path / "adapter"), live)


def test_an_adapter_beside_a_model_is_not_left_to_transformers(folder):
    config = peft.LoraConfig(r=2, target_modules=["dense"], base_model_name_or_path="/gone")
    config.save_pretrained(folder)
    edit(folder / "adapter_config.json", megatron_config={"num_layers": 1}, megatron_core="marker")
    assert_same_weights(load(folder), tiny.language_model("gpt_neox"))


def test_a_generation_script_s_imports_are_not_made(folder):
    (folder / "custom_generate").mkdir()
    (folder / "custom_generate/generate.py").write_text("import marker\n")
    assert_same_weights(load(folder), tiny.language_model("gpt_neox"))


@pytest.mark.parametrize(
    "field", ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"]
)
def test_kernels_are_not_fetched(tmp_path, field):
    (model := vision_wrapper()).save_pretrained(tmp_path)
    text = json.loads((tmp_path / "config.json").read_text())["text_config"]
    edit(tmp_path / "config.json", **{field: "someone/kernel"}, text_config=text | {field: "someone/kernel"})
    assert_same_weights(loaded := load(tmp_path), model)
    assert loaded.config.text_config._attn_implementation == "sdpa"


def test_a_configuration_cannot_trust_itself(folder):
    (inner := folder / "inner").mkdir()
    (inner / "marker.py").write_bytes((folder / "marker.py").read_bytes())
    part = {"model_type": "own", "_name_or_path": str(inner), "auto_map": {"AutoConfig": "marker.Config"}}
    (inner / "config.json").write_text(json.dumps(part))
    edit(
        folder / "config.json", model_type="lightglue", trust_remote_code=True, keypoint_detector_config=part
    )
    for read in (lambda: load(folder), lambda: find_tokenizer(folder, (), trust_remote_code=False)):
        with pytest.raises(InputError, match="--trust-remote-code"):
            read()


@pytest.mark.parametrize(
    "fields",
    [
        {
            "tokenizer_class": "Own",
            "auto_map": {"AutoTokenizer": ["marker.Own", None]},
            "trust_remote_code": True,
        },
        {"tokenizer_class": transformers.AutoConfig.__name__},
    ],
)
def test_a_tokenizer_s_code_is_neither_run_nor_asked_about(folder, fields):
    edit(folder / "config.json", model_type="own", auto_map={"AutoConfig": "marker.Config"})
    edit(folder / "tokenizer_config.json", **fields)
    with suppress(InputError, UnreadableError):
        find_tokenizer(folder, (), trust_remote_code=False)

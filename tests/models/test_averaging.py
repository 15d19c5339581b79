import copy

import peft
import pytest
import torch
import transformers
from torch import nn

from ontogeny._models.loading.loader import Loader
from ontogeny._models.run import Checkpoint
from ontogeny._models.runs.find import find_run
from ontogeny._models.saving.averaging import averaged_model
from ontogeny._models.saving.writing import Writer
from ontogeny._tasks.registry import TASKS
from tests import tiny
from tests.classifiers import record

LOADER = Loader(torch.device("cpu"), tasks=TASKS)
IDS = torch.tensor([[1, 5, 2, 7]])


class Awkward(nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.first, self.twin = nn.Linear(4, 4), nn.Linear(4, 4)
        self.twin.weight = self.first.weight
        self.moving, self.frozen, self.dropout = nn.BatchNorm1d(4), nn.BatchNorm1d(4), nn.Dropout(0.5)
        self.moving.running_mean += seed
        self.moving.num_batches_tracked += seed
        self.frozen.running_mean += 7
        self.register_buffer("order", torch.randperm(4))
        self.register_buffer("mask", torch.tensor([-torch.inf, seed]))

    def forward(self, x):
        return self.frozen(self.moving(self.dropout(self.twin(self.first(x)))))


def test_an_average_minds_ties_counters_masks_and_batch_norm():
    models, x = [Awkward(seed) for seed in range(4)], torch.randn(65, 4)
    blend = [(Checkpoint(step, "", each), 0.25) for step, each in enumerate(models)]
    found = averaged_model(blend, LOADER, lambda: [x[:48], x[48:64], x[64:]])
    torch.testing.assert_close(found.first.weight, sum(each.first.weight for each in models) / 4)
    assert found.twin.weight is found.first.weight
    assert torch.equal(found.order, models[-1].order) and found.moving.num_batches_tracked == 3
    assert found.mask.tolist() == [-torch.inf, pytest.approx(1.5)]
    torch.testing.assert_close(found.moving.running_mean, found.twin(found.first(x[:64])).mean(0))
    assert (found.frozen.running_mean == 7).all() and not found.moving.training
    assert averaged_model(blend, LOADER, list).moving.running_mean.tolist() == pytest.approx([1.5] * 4)


def mean_of(models, shares):
    mean = copy.deepcopy(models[0])
    states = [each.state_dict() for each in models]
    mean.load_state_dict(
        {key: sum(share * each[key] for each, share in zip(states, shares, strict=True)) for key in states[0]}
    )
    return mean.eval()


def written(run, shares, to, base=False):
    found, _ = find_run(run), to.mkdir()
    checkpoints = [found.base] * base + list(found.checkpoints)
    Writer(LOADER, list).write(list(zip(checkpoints, shares, strict=False)), to)
    return to


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_average_of_tied_transformers_keeps_their_precision(dtype, tmp_path):
    models = [tiny.language_model(seed=seed).to(dtype) for seed in range(2)]
    folder = written(record(tmp_path / "run", models), (0.5, 0.5), tmp_path / "best")
    found = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto")
    assert found.dtype == dtype and found.lm_head.weight is found.transformer.wte.weight
    expected = mean_of([each.float() for each in models], (0.5, 0.5)).to(dtype)
    torch.testing.assert_close(found.state_dict(), expected.state_dict())


def test_a_decoders_classifier_is_not_exported_with_the_padding_that_scored_it(tmp_path):
    config = tiny.language_model().config
    models = [transformers.AutoModelForSequenceClassification.from_config(config) for _ in range(2)]
    folder = written(record(tmp_path / "run", models), (0.5, 0.5), tmp_path / "best")
    assert transformers.AutoConfig.from_pretrained(folder).pad_token_id is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("settings", "with_base"),
    [
        ({"target_modules": ["dense", "embed_in"], "modules_to_save": ["final_layer_norm"]}, False),
        (
            {
                "target_modules": ["dense", "query_key_value"],
                "use_rslora": True,
                "rank_pattern": {"dense": 3},
            },
            False,
        ),
        ({"target_modules": ["dense"], "alpha_pattern": {"dense": 3}}, True),
    ],
)
def test_an_average_of_adapters_is_the_average_of_their_merged_models(settings, with_base, tmp_path):
    tiny.language_model("gpt_neox").save_pretrained(tmp_path / "base")

    def base():
        return transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")

    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, **settings)
    adapted = [peft.get_peft_model(base(), config) for _ in range(3 - with_base)]
    for weight in (weight for each in adapted for weight in each.parameters() if weight.requires_grad):
        weight.data += 0.1 * torch.randn_like(weight)
    folder = written(record(tmp_path / "run", adapted), (0.2, 0.3, 0.5), tmp_path / "best", with_base)
    expected = mean_of([base()] * with_base + [each.merge_and_unload() for each in adapted], (0.2, 0.3, 0.5))
    found = peft.PeftModel.from_pretrained(base(), folder)
    torch.testing.assert_close(found(IDS).logits, expected(IDS).logits, atol=1e-4, rtol=0)

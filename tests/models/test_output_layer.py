import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

import ontogeny
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.calling.output_layer import OutputLayer
from tests.tiny import language_model

ROWS = np.random.default_rng(0).integers(28, size=(200, 16))


class Plain(nn.Module):
    def __init__(self, finish=lambda logits: logits):
        super().__init__()
        self.embedding, self.head, self.finish = nn.Embedding(32, 32), nn.Linear(32, 32), finish

    def forward(self, ids):
        return self.finish(self.head(self.embedding(ids)))


def hooked():
    model = Plain()
    model.head.register_forward_hook(lambda layer, given, output: 2 * output)
    return model


def twice():
    model = Plain()
    model.finish = model.head
    return model


def layer_of(model):
    return OutputLayer.of(Predictor(model.eval(), None, torch.device("cpu"), "model"), ROWS[:2])


@pytest.mark.parametrize(
    ("build", "is_tiled"),
    [
        (Plain, True),
        (lambda: language_model("gpt2"), True),
        (lambda: language_model("gpt_neox"), True),
        (lambda: language_model("gemma2"), False),
        (lambda: language_model("cohere"), False),
        (lambda: Plain(lambda logits: logits.mul_(0.5)), False),
        (lambda: Plain(lambda logits: logits.clamp(max=30)), False),
        (hooked, False),
        (twice, False),
    ],
)
def test_only_a_true_output_layer_is_tiled_and_the_loss_is_always_the_models_own(build, is_tiled):
    torch.manual_seed(0)
    model = build()
    assert (layer_of(model) is not None) == is_tiled
    report = ontogeny.profile(model, train=ROWS, test=ROWS[::-1][:40] + 1, only="trust", progress=False)
    rows = torch.tensor(ROWS[::-1][:40] + 1)
    output = model(rows)
    logits, scored = getattr(output, "logits", output)[:, :-1].detach(), report.runs[0].checkpoints[0]
    assert scored.test_loss == pytest.approx(float(F.cross_entropy(logits.mT, rows[:, 1:])), abs=1e-5)
    assert scored.test_error == pytest.approx(float((logits.argmax(2) != rows[:, 1:]).float().mean()))


@torch.no_grad()
def test_berts_transform_stays_before_the_tiled_layer():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=32, initializer_range=1.0, **sizes)
    )
    layer = layer_of(model)
    torch.testing.assert_close(layer.linear(layer.states(ROWS)), model(torch.tensor(ROWS)).logits)

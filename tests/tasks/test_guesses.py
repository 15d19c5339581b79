"""What is guessed about a model is tested on it, and a profile asks only for what it uses."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from ontogeny import InputError
from ontogeny._models.calling.forward import Predictor
from tests.tasks.cases import assumed, bert, codes, losses, own_loss, profile
from tests.tiny import language_model

IDS = np.random.default_rng(0).integers(0, 28, (12, 10))


@pytest.mark.parametrize("squashes", [True, False])
def test_a_sigmoid_gives_probabilities_and_small_logits_do_not(squashes):
    torch.manual_seed(0)
    x, y, layer = torch.rand(40, 3), torch.arange(40) % 2, nn.Linear(3, 1)
    nn.init.constant_(layer.weight, 0.2)
    nn.init.constant_(layer.bias, 0.1)
    report = profile(nn.Sequential(layer, nn.Sigmoid()) if squashes else layer, train=(x, y), test=(x, y))
    expected = F.binary_cross_entropy_with_logits(layer(x)[:, 0], y.float()).item()
    assert losses(report) == pytest.approx([expected], abs=1e-4)
    assert ("from a sigmoid" in assumed(report)) == squashes


@pytest.mark.parametrize("stays_on", [True, False])
def test_dropout_that_stays_on_is_named(stays_on):
    class Dropping(nn.Linear):
        def forward(self, x):
            return super().forward(F.dropout(x, training=stays_on or self.training))

    torch.manual_seed(0)
    data = torch.randn(40, 8), torch.arange(40) % 2
    assert ("random_output" in codes(profile(Dropping(8, 2), train=data, test=data))) == stays_on


class TimeMajor(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.head = nn.Embedding(28, 8), nn.LSTM(8, 8), nn.Linear(8, 28)

    def forward(self, ids):
        return self.head(self.lstm(self.embed(ids))[0])


def test_a_time_major_model_is_refused_with_a_remedy_that_works():
    torch.manual_seed(0)
    model, ids = TimeMajor(), torch.tensor(IDS)
    with pytest.raises(InputError, match="batch_first"):
        profile(model, test=IDS)
    report = profile(model, test=IDS, forward=lambda model, ids: model(ids.T).transpose(0, 1))
    expected = F.cross_entropy(model(ids.T)[:-1].flatten(0, 1), ids.T[1:].flatten()).item()
    assert losses(report) == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize("spacing", ["", " "])
def test_a_classifier_whose_tokenizer_does_not_know_the_texts_gets_a_warning(spacing, tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"acde"]
    (vocabulary := tmp_path / "vocab.txt").write_text("\n".join(words))
    tokenizer = transformers.BertTokenizerFast(str(vocabulary))
    texts = [spacing.join(row) for row in np.array(list("acde"))[IDS % 4]]
    data = {"text": texts, "label": np.arange(12) % 2}
    report = profile(bert("SequenceClassification"), train=data, test=data, tokenizer=tokenizer)
    assert ("unknown_tokens" in codes(report)) == (not spacing)


def test_a_model_for_another_task_is_refused_by_name(tmp_path):
    bert("QuestionAnswering").save_pretrained(tmp_path)
    for run in (tmp_path, bert("QuestionAnswering")):
        with pytest.raises(InputError, match="BertForQuestionAnswering"):
            profile(run, test=IDS)


@pytest.mark.parametrize("train", [None, IDS[:5, ::-1]])
def test_trust_alone_needs_few_training_rows_or_none(train):
    model = language_model()
    assert losses(profile(model, train=train, test=IDS)) == pytest.approx(
        [own_loss(model, IDS.tolist())], abs=1e-4
    )


def test_a_checkpoint_that_is_rewritten_while_it_is_scored_leaves_nothing_in_the_cache(tmp_path, monkeypatch):
    run, models, load = tmp_path / "run", [language_model(seed=seed) for seed in range(3)], Predictor.of
    for step in (1, 2):
        models[step].save_pretrained(run / f"checkpoint-{step}")

    def rewriting(checkpoint, loader):
        if checkpoint.step == 2:
            models[0].save_pretrained(run / "checkpoint-2")
        return load(checkpoint, loader)

    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "of", rewriting)
        report = profile(run, test=IDS, cache=tmp_path / "cache")
    assert [each.status for each in report.runs[0].checkpoints] == ["ok", "unreadable"]
    models[2].save_pretrained(run / "checkpoint-2")
    expected = [own_loss(model, IDS.tolist()) for model in models[1:]]
    assert losses(profile(run, test=IDS, cache=tmp_path / "cache")) == pytest.approx(expected, abs=1e-4)

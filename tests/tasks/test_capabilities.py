"""Tasks state what they can do, and each has a loss that torch can differentiate."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import ontogeny
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._models.run import Checkpoint, Run
from ontogeny._models.runs.find import find_run
from ontogeny._tasks.base import Pass
from ontogeny._tasks.inputs import DataOptions, Inputs, Sources
from ontogeny._tasks.registry import TASKS
from ontogeny._tasks.setup import Setup
from tests import tiny
from tests.tasks import cases, fine_tunes, test_preferences
from tests.tasks.test_seq2seq import bart, pairs
from tests.tasks.test_token_classification import sentences, tagger

CPU, RNG = torch.device("cpu"), np.random.default_rng(0)
X = RNG.normal(size=(40, 5)).astype(np.float32)
BY_NAME = {task.name: task for task in TASKS}
CLASSES = {kind.__name__ for task in TASKS for kind in task.__mro__[:-2]} | {"Splits"}
# These commands have no model of the user's. Their option `task` names what they themselves fit.
OWN_OPTION = {"clone", "head", "retrain", "splits.py", "architectures.py"}


def questions_about_tasks(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            asks = CLASSES & set(re.findall(r"\w+", ast.unparse(node.args[1])))
        elif isinstance(node, ast.Compare):
            sides = [ast.unparse(each) for each in (node.left, *node.comparators)]
            is_named = any(re.search(r"\btask(\.name)?$", each) for each in sides)
            names = any(repr(name) in each for name in BY_NAME for each in sides)
            asks = CLASSES & set(sides) or (is_named and names)
        else:
            continue
        if asks:
            yield ast.unparse(node)


def test_no_code_outside_the_tasks_asks_which_task_it_has():
    asking = "isinstance(a, Causal | Masked); a is Masked; task.name == 'causal'; r.task in ('masked', 'x')"
    assert len(list(questions_about_tasks(asking))) == 4
    found = [
        (path.name, asked)
        for path in Path(ontogeny.__file__).parent.rglob("*.py")
        if "_tasks" not in path.parts
        for asked in questions_about_tasks(path.read_text(encoding="utf-8"))
        if asked.startswith("is") or not OWN_OPTION & set(path.parts[-2:])
    ]
    assert not found


def texts():
    return [{"text": " ".join(fine_tunes.words(RNG)), "label": row % 2} for row in range(24)]


CASES = {
    "classification": lambda: (nn.Linear(5, 3), (X, np.arange(40) % 3)),
    "classification of probabilities": lambda: (
        nn.Sequential(nn.Linear(5, 1), nn.Sigmoid()),
        (X, np.arange(40) % 2),
    ),
    "classification of texts": lambda: (
        fine_tunes.bert(transformers.BertForSequenceClassification, 0),
        texts(),
    ),
    "regression": lambda: (nn.Linear(5, 2), (X, X[:, :2])),
    "multi-label": lambda: (nn.Linear(5, 3), (X, 1 * (X[:, :3] > 0))),
    "custom": lambda: (nn.Linear(5, 5), X),
    "causal": lambda: (tiny.language_model(), RNG.integers(28, size=(200, 12))),
    "causal in records": lambda: (tiny.language_model(), [{"input_ids": row} for row in cases.ragged()]),
    "masked": lambda: (cases.bert("MaskedLM"), RNG.integers(3, 28, size=(200, 16))),
    "seq2seq": lambda: (bart(0), pairs(0)),
    "preference": lambda: (tiny.language_model(), test_preferences.records()),
    "reward-model": lambda: (test_preferences.reward_model(), test_preferences.records()),
    "token-classification": lambda: (tagger(0), sentences(0)),
}


def scored_and_differentiated(name, model, data, setup=None, **options):
    first = Predictor(
        model.eval(),
        None,
        CPU,
        "model",
        loss=(lambda a, b: (a - b).abs().sum(1)) if name == "custom" else None,
        loader=Loader(CPU),
    )
    options, tokenizer = DataOptions(**{"sequences": 16, "mask_id": 31} | options), fine_tunes.tokenizer()
    run = Run("run", (), ())
    if BY_NAME[name].compares_pairs:
        tokenizer, run = (
            tiny.tokenizer(),
            Run("run", (), base=Checkpoint(0, "base", tiny.language_model(seed=1))),
        )
        run = replace(run, checkpoints=(run.base, Checkpoint(1, "model", model)))
    sources = Sources(data, None, data, options.columns, tokenizer=tokenizer)
    splits = BY_NAME[name].prepare(Inputs(sources, options, run, first, setup or Setup()))
    rows = splits.test[:12]
    scored = splits.task.run(first, Pass(splits.task, rows), {}, lambda _: None)["loss"]
    with torch.no_grad():  # As measurements are made.
        losses = splits.task.losses(first, rows)
    np.testing.assert_allclose(losses.detach(), scored, rtol=1e-4, atol=1e-5)
    # A step of this length against the gradient must lower the loss by its length times the gradient's.
    losses.mean().backward()
    moved = [each for each in model.parameters() if each.grad is not None]
    norm = float(sum(each.grad.square().sum() for each in moved)) ** 0.5
    for each in moved:
        each.data -= 1e-3 * each.grad / norm
    after = splits.task.run(first, Pass(splits.task, rows), {}, lambda _: None)["loss"]
    assert scored.mean() - after.mean() == pytest.approx(1e-3 * norm, rel=0.05)
    return rows


def test_every_task_has_a_case():
    assert {case.split()[0] for case in CASES} == set(BY_NAME) - {"rewarded"}  # A reward has no gradient.


@pytest.mark.parametrize("case", CASES)
def test_the_differentiable_loss_is_the_scored_one(case):
    torch.manual_seed(0)
    scored_and_differentiated(case.split()[0], *CASES[case]())


def test_passages_of_long_rows_are_differentiated_in_their_context():
    config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1, initializer_range=0.3)
    model, ids = transformers.GPT2LMHeadModel(config), RNG.integers(28, size=20_000)
    assert scored_and_differentiated("causal", model, ids, Setup(length=256, packed=True)).offsets.any()


def test_a_model_that_is_loaded_with_its_adapter_is_differentiated(tmp_path):
    fine_tunes.save_adapter(tmp_path, tiny.language_model("gpt_neox"), "CAUSAL_LM", "query_key_value")
    model = Loader(CPU, tasks=TASKS).load(find_run(tmp_path / "run").checkpoints[-1])
    scored_and_differentiated("causal", model, RNG.integers(28, size=(200, 12)))

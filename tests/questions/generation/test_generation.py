"""Answers are those of transformers' `generate`, and the run is judged by them."""

import json
from dataclasses import replace
from decimal import Decimal

import numpy as np
import peft
import pytest
import torch
import transformers

import ontogeny
from benchmarks.planted import answers as planted
from benchmarks.planted.answers import ASSISTANT, END, END_OF_TEXT, NAMES, USER, FineTune
from ontogeny._commands.profile import shipping
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.calling.generating import generate
from ontogeny._stats.answers import EXACT_MATCH, final_answer, loops
from ontogeny._stats.structure import Structure

pytestmark = pytest.mark.xdist_group("generation")
QUICK = {"only": "generation", "progress": False}


def spelled(ids):
    return " ".join(NAMES[each] for each in ids)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """It learns to give the last of a prompt's words, twice if that word is even."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("run")
    torch.manual_seed(0)
    prompts = [rng.integers(5, 17, rng.integers(1, 6)).tolist() for _ in range(416)]
    pairs = [(each, each[-1:] * (2 - each[-1] % 2)) for each in prompts]
    model = planted.llama()
    run = FineTune(
        model,
        planted.train(model, pairs[:400], [40, 120], on_all=True, rate=0.02),
        pairs[:400],
        pairs[400:],
    )
    run.save(folder)
    return replace(run, train=pairs[:40]), folder


def one_at_a_time(model, prompts, limit):
    for prompt in prompts:
        ids = model.generate(input_ids=torch.tensor([prompt]), max_new_tokens=limit, do_sample=False)[
            0
        ].tolist()
        yield ids[1 if model.config.is_encoder_decoder else len(prompt) :]


def check_against_generate(report, models, prompts, references):
    answer = report.runs[0].generation
    for at, model in enumerate(models):
        expected = list(one_at_a_time(model.eval(), prompts, answer.max_new_tokens))
        matches = [own == wanted for own, wanted in zip(expected, references, strict=True)]
        assert answer.exact_match[at] == pytest.approx(np.mean(matches))
        assert answer.length[at] == pytest.approx(np.mean(list(map(len, expected))))
        for example in answer.examples:
            own = expected[int(example.id.partition("[")[2][:-1])]
            assert example.outputs[at].text == planted.tokenizer().decode(own, skip_special_tokens=True)
    assert any(0 < each < 1 for each in answer.exact_match) and answer.examples


def framed(pairs):
    return [[USER, *each, END, ASSISTANT] for each, _ in pairs], [[*each, END] for _, each in pairs]


@pytest.mark.parametrize("loss_on", ["completion", "all"])
def test_a_causal_model_answers_as_with_generate_and_exact_match_decides(tuned, loss_on):
    run, folder = tuned
    report = ontogeny.profile(folder, **run.data, loss_on=loss_on, **QUICK)
    models = [transformers.LlamaForCausalLM.from_pretrained(folder / f"checkpoint-{at}") for at in run.states]
    check_against_generate(report, models, *framed(run.test))
    (result,) = report.runs
    assert result.keep.metric == "exact_match" and result.curves[0].unit == "nats"
    assert result.curves[1].value == pytest.approx(result.generation.exact_match)
    shipped = shipping.section(report).parts[1].rows[-1][-1]
    assert shipped.startswith(f"{result.generation.exact_match[-1]:.1%}")
    assert not [each for each in report.diagnosis if each.severity == "problem"]


def test_an_adapter_answers_as_with_generate_and_is_compared_with_its_base(tuned, tmp_path):
    run, base = tuned[0], tuned[1] / "checkpoint-40"
    config = peft.LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(transformers.LlamaForCausalLM.from_pretrained(base), config)
    planted.train(model, run.train, [20], rate=0.02)
    model.save_pretrained(tmp_path / "checkpoint-20")
    report = ontogeny.profile(tmp_path, **run.data, **QUICK)
    check_against_generate(
        report, [transformers.LlamaForCausalLM.from_pretrained(base), model], *framed(run.test)
    )
    assert "for the base model" in str(report)


def test_an_encoder_decoder_answers_as_with_generate(tuned, tmp_path):
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
    config = transformers.T5Config(vocab_size=len(NAMES), decoder_start_token_id=0, **sizes)
    model, sources = transformers.T5ForConditionalGeneration(config), [each for each, _ in tuned[0].test]
    targets = [[5 + each[0] % 2, END_OF_TEXT] for each in sources]
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, sources[:12])), batch_first=True)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(25):
        optimiser.zero_grad()
        model(input_ids=ids, attention_mask=ids > 0, labels=torch.tensor(targets[:12])).loss.backward()
        optimiser.step()
    for part in (model, planted.tokenizer()):
        part.save_pretrained(tmp_path)
    rows = [{"input_ids": x, "labels": y} for x, y in zip(sources, targets, strict=True)]
    report = ontogeny.profile(tmp_path, test=rows, **QUICK)
    check_against_generate(report, [model], sources, targets)


def test_answers_end_with_the_context_and_ignore_saved_penalties():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=20, n_positions=12, n_embd=16, n_layer=1, n_head=2)
    model = transformers.GPT2LMHeadModel(config).eval()
    prompts = [np.arange(1, 1 + count) for count in (2, 10, 4, 12)]
    expected = [next(one_at_a_time(model, [prompts[at].tolist()], n)) for at, n in enumerate((5, 2, 5))]
    model.generation_config.no_repeat_ngram_size = 1
    found = generate(Predictor(model, None, torch.device("cpu"), ""), prompts, 5, ())
    assert [each.tolist() for each in found] == [*expected, []]
    assert model.generation_config.no_repeat_ngram_size == 1


def test_a_missing_stop_token_is_named_until_the_config_is_mended(tuned, tmp_path):
    run = tuned[0]
    replace(run, states={120: run.states[120]}).save(tmp_path / "run")
    found = []
    for stop in (END_OF_TEXT, END):
        (tmp_path / "run/checkpoint-120/generation_config.json").write_text(
            json.dumps({"eos_token_id": stop})
        )
        report = ontogeny.profile(tmp_path / "run", **run.data, cache=tmp_path / "cache", **QUICK)
        found.append([each for each in report.diagnosis if each.code == "never_stops"])
    assert found[0][0].severity == "problem" and f"Add {END} to eos_token_id" in found[0][0].remedy
    assert not found[1] and "never_stops" in report.checked


@pytest.mark.parametrize("metric", ["final_answer", "chrf"])
def test_a_decoded_metric_scores_every_checkpoint(tuned, metric):
    run, folder = tuned
    sacrebleu = pytest.importorskip("sacrebleu")
    (result,) = ontogeny.profile(folder, **run.data, metric=metric, max_new_tokens=4, **QUICK).runs
    model = transformers.LlamaForCausalLM.from_pretrained(folder / "checkpoint-40")
    texts = planted.tokenizer().batch_decode(
        list(one_at_a_time(model, framed(run.test)[0], 4)), skip_special_tokens=True
    )
    pairs = [(text, spelled(wanted)) for text, (_, wanted) in zip(texts, run.test, strict=True)]
    scores = [
        sacrebleu.sentence_chrf(a, [b]).score / 100 if metric == "chrf" else a.split()[-1:] == b.split()[-1:]
        for a, b in pairs
    ]
    assert result.keep.metric == metric and result.generation.score[0] == pytest.approx(np.mean(scores))


def right(prompts, completions, wanted, **columns):
    assert all(prompt[-1]["role"] == "user" for prompt in prompts)
    return [float(each[0]["content"] == spelled(ids)) for each, ids in zip(completions, wanted, strict=True)]


def with_wanted(pairs, *, bare):
    chats = [planted.chat(*each)["messages"] for each in pairs]
    fields = [{"prompt": each[:1]} if bare else {"messages": each} for each in chats]
    return [each | {"wanted": ids} for each, (_, ids) in zip(fields, pairs, strict=True)]


def test_a_reward_scores_prompts_with_and_without_answers(tuned, tmp_path):
    run, folder = tuned
    options = {"reward": right, "max_new_tokens": 4, "progress": False}
    data = {name: with_wanted(getattr(run, name), bare=False) for name in ("train", "test")}
    whole = ontogeny.profile(folder, **data, **options, export=tmp_path / "best").runs[0]
    data = {name: with_wanted(getattr(run, name), bare=True) for name in ("train", "test")}
    bare = ontogeny.profile(folder, **data, **options, out=tmp_path / "out").runs[0]
    assert whole.generation.score == pytest.approx(whole.generation.exact_match) and whole.keep.exported_to
    assert bare.generation.score == pytest.approx(whole.generation.score) == bare.curves[0].value
    assert (bare.keep.metric, bare.keep.step) == ("reward", 120)


def raising(completions, wanted, **columns):
    return [1 / len(each) for each in wanted]


@pytest.mark.parametrize(
    ("change", "reward", "message"),
    [
        ({"wanted": []}, raising, r"row 7: the reward function raised ZeroDivisionError"),
        ({"prompt": "w5 " * 200}, raising, r"row 7: the prompt has 200 tokens"),
        ({}, lambda **columns: "good", r"row 0: the reward function returned"),
        ({}, None, "--reward FILE.py:FUNCTION"),
    ],
)
def test_bad_prompts_and_rewards_get_one_message(tuned, change, reward, message):
    rows = with_wanted(tuned[0].test, bare=True)
    rows[7] |= change
    with pytest.raises(ontogeny.InputError, match=message):
        ontogeny.profile(tuned[1], test=rows, reward=reward, max_new_tokens=2, **QUICK)


def test_answers_stay_text_and_redact_removes_them(tuned, tmp_path):
    run, folder = tuned
    for redact in (False, True):
        report = ontogeny.profile(folder, **run.data, out=tmp_path / str(redact), redact=redact, **QUICK)
        page = (tmp_path / str(redact) / "report.html").read_text()
        assert bool(report.runs[0].generation.examples) != redact == ("Answers side by side" not in page)
        assert "<assistant>" not in page and ("&lt;assistant&gt;" in page) != redact


def test_a_monitor_decodes_only_for_its_report(tuned, tmp_path):
    run = tuned[0]
    monitor = ontogeny.Monitor(tmp_path, **run.data, tokenizer=planted.tokenizer(), ignore="leakage")
    for step, state in run.states.items():
        run.model.load_state_dict(state)
        logged = " ".join(monitor.observe(run.model, step))
        assert "generation/exact_match" in logged and "generation/stops" not in logged
    assert monitor.report().runs[0].generation.stops == (None, 1.0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 + 4 = 7\n#### 1,200\nNext: 5", Decimal(1200)),
        (r"So \boxed{\frac{1}{2}} of 8.", r"\frac{1}{2}"),
        (r"\boxed{\$18.00}", Decimal(18)),
        ("From 10-4 she has -6.5.", Decimal("-6.5")),
        ("It is 10-4", Decimal(4)),
        ("#### 3/4", "3/4"),
        ("Paris.", "Paris"),
    ],
)
def test_final_answers(text, expected):
    assert final_answer(text) == expected


def test_loops_are_told_from_recurring_phrases():
    assert loops(np.r_[np.arange(20), np.tile([1, 2, 3], 20)])
    assert not loops(np.r_[np.arange(20), np.arange(8), np.arange(30, 50)]) and not loops(np.zeros(5, int))


def test_a_long_answer_counts_no_more_than_a_short_one():
    scores = {"exact_match": np.array([1, 0, np.nan, 1]), "targets": np.array([1, 50, 9, 2])}
    structure = Structure(None, None, scores["targets"])
    assert (
        EXACT_MATCH.value(scores, structure)
        == pytest.approx(2 / 3)
        == EXACT_MATCH.mean(scores, structure).value
    )


@pytest.mark.long
@pytest.mark.parametrize(
    ("plant", "seed", "expected"),
    [
        (planted.never_stops, 0, {"never_stops"}),
        (planted.repetition, 0, {"repetition"}),
        (planted.open_ended, 0, set()),
    ],
)
def test_planted_faults_are_named_and_open_ended_answers_are_not(plant, seed, expected):
    report = plant(seed, np.random.default_rng(seed)).run.profile(**QUICK)
    assert {each.code for each in report.diagnosis if each.severity == "problem"} & {
        "never_stops",
        "repetition",
    } == expected


def test_loops_that_the_first_checkpoint_had_too_are_a_note():
    run = planted.repetition(0, np.random.default_rng(0)).run
    report = run.profile(**QUICK, steps="40,80")
    (found,) = (each for each in report.diagnosis if each.code == "repetition")
    assert found.severity == "note" and "of the answers at step 40" in found.message

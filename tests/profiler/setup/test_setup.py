"""The set-up is taken from the trainer's files or found by trial, and is checked against the log."""

import json
import pickle
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

import ontogeny
from tests.parity import corpus
from tests.tasks.cases import assumed, codes, losses, own_loss, profile, write_lines

pytestmark = pytest.mark.xdist_group("setup")

TOKENIZER = corpus.tokenizer()
TRAIN, TEST = (list(corpus.exchanges(count, seed, longest=10)) for seed, count in enumerate((300, 60)))
STEPS = (10, 80)


class SFTConfig(SimpleNamespace):
    """The file that TRL saves holds a class of this name."""


def llama(context=2048):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(TOKENIZER), max_position_embeddings=context, **sizes)
    return transformers.LlamaForCausalLM(config)


def ids_of(text):
    return TOKENIZER(text, add_special_tokens=False)["input_ids"]


def rows_of(exchanges, prompt, answer="{} <end>", *, on_all=False):
    parts = [(ids_of(prompt.format(q)), ids_of(answer.format(a))) for q, a in exchanges]
    return [p + a for p, a in parts], [(p if on_all else [-100] * len(p)) + a for p, a in parts]


def train(folder, trained, held_out, model=None):
    """Saves checkpoints with a log as the Trainer's, and returns the logged evaluation losses."""
    model, log, rng = model or llama(), [], np.random.default_rng(0)
    optimiser = torch.optim.Adam(model.parameters(), 2e-2)
    for step in range(1, STEPS[-1] + 1):
        batch = rng.integers(len(trained[0]), size=16)
        ids, labels = (
            torch.nn.utils.rnn.pad_sequence([torch.tensor(side[at]) for at in batch], True, pad)
            for side, pad in zip(trained, (0, -100), strict=True)
        )
        optimiser.zero_grad()
        (loss := model(input_ids=ids, labels=labels).loss).backward()
        optimiser.step()
        log.append({"step": step, "loss": loss.item(), "learning_rate": 2e-2})
        if step in STEPS:
            log.append({"step": step, "eval_loss": own_loss(model, *held_out)})
            for each in (model, TOKENIZER):
                each.save_pretrained(place := folder / "run" / f"checkpoint-{step}")
            (place / "trainer_state.json").write_text(json.dumps({"global_step": step, "log_history": log}))
    return [each["eval_loss"] for each in log if "eval_loss" in each]


def data(form):
    return {"train": [form(*each) for each in TRAIN], "test": [form(*each) for each in TEST]}


def without_log(folder):
    for path in folder.rglob("trainer_state.json"):
        path.unlink()


CHAT = "<s> <turn> user {} <end> <turn> assistant"
MESSAGES = data(corpus.FORMS["messages"])


@pytest.fixture(scope="module")
def on_all_tokens(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chats")
    return folder, train(folder, *(rows_of(each, CHAT, on_all=True) for each in (TRAIN, TEST)))


@pytest.fixture
def chats(on_all_tokens, tmp_path):
    return shutil.copytree(on_all_tokens[0] / "run", tmp_path / "run"), on_all_tokens[1]


def test_the_log_shows_that_all_tokens_were_trained_and_the_answers_decide(chats):
    report = profile(chats[0], **MESSAGES)
    (run,) = report.runs
    assert losses(report) == pytest.approx(chats[1], abs=1e-4)
    assert (run.setup.source, run.setup.status, run.setup.settings["loss_on"]) == (
        "inferred",
        "confirmed",
        "all",
    )
    assert "Set-up confirmed:" in str(report) and "answers alone" in run.keep.reason
    (answers,) = (each for each in run.curves if each.name == "role=completion")
    given = profile(chats[0], **MESSAGES, loss_on="completion")
    assert answers.value == pytest.approx(losses(given), abs=1e-5) and given.runs[0].setup.source == "given"
    assert run.keep.score.mean == pytest.approx(given.runs[0].keep.score.mean, abs=1e-5)


def test_a_log_of_training_losses_is_quoted_by_its_own_entries(chats):
    for path in chats[0].rglob("trainer_state.json"):
        state = json.loads(path.read_text())
        state["log_history"] = [each for each in state["log_history"] if "loss" in each]
        path.write_text(json.dumps(state))
    (run,) = profile(chats[0], **MESSAGES).runs
    last = run.logged.train_loss[-8:]
    assert (
        f"last 8 logged training losses are between {min(last):.4g} and {max(last):.4g}." in run.setup.reason
    )


def test_without_a_log_the_answers_are_scored_and_nothing_is_confirmed(chats):
    without_log(chats[0])
    (run,) = profile(chats[0], **MESSAGES).runs
    assert (run.setup.status, run.setup.settings["loss_on"], run.logged) == (
        "unconfirmed",
        "completion",
        None,
    )


def test_the_trainers_settings_are_read_without_running_them(chats, tmp_path):
    class Planted:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    without_log(chats[0])
    torch.save(SFTConfig(max_length=1024, more=Planted()), chats[0] / "checkpoint-80" / "training_args.bin")
    report = profile(chats[0], **MESSAGES)
    assert losses(report) == pytest.approx(chats[1], abs=1e-4) and report.runs[0].setup.source == "trainer"
    assert not (tmp_path / "marker").exists()


def _zipped(path, content):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", content)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("training_args.bin", lambda path: path.write_bytes(b"not a zip")),
        ("training_args.bin", lambda path: _zipped(path, pickle.dumps([1, 2])[:-3])),
        ("training_args.bin", lambda path: torch.save(SFTConfig(max_length="long"), path)),
        ("trainer_state.json", lambda path: path.write_text('{"log_history": [1, ')),
        ("trainer_state.json", lambda path: path.write_text('{"log_history": [1, 2]}')),
    ],
)
def test_a_damaged_file_costs_one_line(chats, name, write):
    write(chats[0] / "checkpoint-80" / name)
    assert assumed(profile(chats[0], **MESSAGES, loss_on="all")).count(f"{name} could not be read") == 1


def test_another_template_is_a_mismatch_and_the_log_chooses(chats, tmp_path):
    other = corpus.tokenizer()
    other.chat_template = "{% for m in messages %}{{ m.content }} <mask> <mask> ? <turn> <pad> {% endfor %}"
    report = profile(chats[0], **MESSAGES, tokenizer=other, only=None, export=tmp_path / "best")
    (finding,), (run,) = report.diagnosis, report.runs
    assert (finding.code, finding.severity, run.setup.status) == ("setup_mismatch", "problem", "contradicted")
    assert "template" in finding.message and "<mask> <mask>" in finding.message
    assert run.keep.step == STEPS[np.argmin(chats[1])] and "log" in run.keep.reason
    assert not run.keep.exported_to and "cannot be judged" in str(report)


def test_other_held_out_rows_are_no_mismatch(chats):
    swapped = [corpus.FORMS["messages"](answer, question) for question, answer in TEST]
    report = profile(chats[0], train=MESSAGES["train"], test=swapped, loss_on="all")
    assert report.runs[0].setup.status == "unconfirmed" and "logged_loss_differs" in codes(report)
    assert all(each.code != "setup_mismatch" for each in report.diagnosis)


@pytest.mark.parametrize("told", ["by its rewards", "by nothing"])
def test_a_log_of_another_objective_contradicts_nothing(chats, told):
    for path in chats[0].rglob("trainer_state.json"):
        state = json.loads(path.read_text())
        for entry in state["log_history"]:
            entry |= {name: entry[name] / 10 for name in entry.keys() & {"loss", "eval_loss"}}
            entry |= {"rewards/chosen": 1.0} if told == "by its rewards" else {}
        path.write_text(json.dumps(state))
    assert profile(chats[0], **MESSAGES, loss_on="all").runs[0].setup.status == "unconfirmed"


def _alpaca(question, answer):
    return {"instruction": question, "input": "", "output": answer}


def _with_system(question, answer):
    return {"system": answer.split()[0], **corpus.FORMS["sharegpt"](question, answer)}


FOUND_BY_TRIAL = {
    "roles as written": (corpus.FORMS["sharegpt"], "<s> <turn> human {} <end> <turn> gpt", "{} <end>"),
    "roles renamed": (corpus.FORMS["sharegpt"], CHAT, "{} <end>"),
    "alpaca as a chat": (_alpaca, CHAT, "{} <end>"),
    "alpaca by lines": (_alpaca, "<s> {}", "{} </s>"),
}


@pytest.mark.parametrize("name", FOUND_BY_TRIAL)
def test_the_model_shows_how_its_records_were_formatted(name, tmp_path):
    form, prompt, answer = FOUND_BY_TRIAL[name]
    logged = train(tmp_path, *(rows_of(each, prompt, answer) for each in (TRAIN, TEST)))
    report = profile(tmp_path / "run", **data(form))
    assert losses(report) == pytest.approx(logged, abs=1e-4) and report.runs[0].setup.status == "confirmed"


def test_a_start_token_that_serving_lacks_is_a_problem_but_the_scores_stand(tmp_path):
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64, "attn_pdrop": 0, "embd_pdrop": 0}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=len(TOKENIZER), resid_pdrop=0, **sizes)
    )
    # Each answer is fixed by its position, so a shift by one token ruins it.
    exchanges = [(question.split()[0], "w1 w1 w2 w1 w1 w1 w2 w2 w1") for question, _ in TEST]
    rows = rows_of(exchanges, f"<s> {CHAT}")
    logged, records = (
        train(tmp_path, rows, rows, model),
        [corpus.FORMS["messages"](*each) for each in exchanges],
    )
    without_log(tmp_path)
    report = profile(tmp_path / "run", train=records, test=records, only="timeline")
    assert losses(report) == pytest.approx(logged, abs=1e-4) and report.runs[0].keep.usable
    assert ("setup_mismatch", "serving") in [(each.code, each.subject) for each in report.diagnosis]


def test_rows_are_cut_where_the_model_was_never_trained(tmp_path):
    sizes = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 256}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(TOKENIZER), **sizes)).eval()
    pattern = np.random.default_rng(0).choice(["w1", "w2", "w3"], 32)
    ids = np.tile(ids_of(" ".join(pattern)), (256, 1))
    train(tmp_path, (ids.tolist(),) * 2, (ids.tolist(),) * 2, model)
    without_log(tmp_path)
    report = profile(tmp_path / "run", train=ids.ravel(), test=ids.ravel())
    assert report.data.length == 32 and losses(report)[-1] == pytest.approx(
        own_loss(model, ids.tolist()), abs=1e-4
    )


@pytest.mark.parametrize("only", ["trust", "overfitting"])
def test_long_rows_are_scored_whole_and_counted_in_passages(only):
    model, ids = llama(context=512).eval(), np.random.default_rng(0).integers(7, 50, (2, 20 * 512))
    report = profile(model, train=ids[0], test=ids[1], only=only)
    assert (report.data.length, report.data.real_rows) == (512, 160)
    assert losses(report) == pytest.approx([own_loss(model, ids[1].reshape(-1, 512).tolist())], abs=1e-5)
    assert getattr(report.runs[0], only).status == "answered"


def test_text_records_are_rows_with_their_start_and_end_tokens():
    model, records = llama().eval(), data(corpus.FORMS["text"])
    expected = own_loss(model, [ids_of(f"<s> {each['text']} </s>") for each in records["test"]])
    assert losses(profile(model, **records, tokenizer=TOKENIZER)) == pytest.approx([expected], abs=1e-5)


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split", "wrapped"])
def test_each_packing_strategy_makes_the_trainers_rows(strategy, tmp_path):
    model, rows = llama().eval(), rows_of(TEST, CHAT, on_all=True)[0]
    for each in (model, TOKENIZER):
        each.save_pretrained(tmp_path)
    torch.save(
        SFTConfig(max_length=20, packing=True, packing_strategy=strategy), tmp_path / "training_args.bin"
    )
    rows = [np.concatenate(rows).tolist()] if strategy == "wrapped" else rows
    cut = [row[at : at + 20] for row in rows for at in range(0, 1 if strategy == "bfd" else len(row), 20)]
    assert losses(profile(tmp_path, **MESSAGES)) == pytest.approx([own_loss(model, cut)], abs=1e-5)


@pytest.mark.parametrize("field", ["seq_lengths", "position_ids", "attention_mask"])
def test_packed_documents_do_not_see_each_other(field):
    model, rows = llama().eval(), rows_of(TEST, CHAT, on_all=True)[0]
    apart = {
        "seq_lengths": lambda a, b: [len(a), len(b)],
        "position_ids": lambda a, b: [*range(len(a)), *range(len(b))],
        "attention_mask": lambda a, b: [1] * len(a) + [2] * len(b),
    }[field]
    records = [{"input_ids": a + b, field: apart(a, b)} for a, b in zip(rows[::2], rows[1::2], strict=True)]
    assert losses(profile(model, test=records)) == pytest.approx([own_loss(model, rows)], abs=1e-5)


def test_loss_on_all_overrules_labels():
    model, (ids, labels) = llama().eval(), rows_of(TEST, CHAT)
    records = [{"input_ids": a, "labels": b} for a, b in zip(ids, labels, strict=True)]
    assert losses(profile(model, test=records, loss_on="all")) == pytest.approx(
        [own_loss(model, ids)], abs=1e-5
    )


def scored(turns, template=corpus.TEMPLATE, **fields):
    tokenizer = corpus.tokenizer()
    tokenizer.chat_template = template
    report = profile(llama().eval(), test=[{"messages": turns, **fields}] * 8, tokenizer=tokenizer)
    parts = report.data.examples[0].parts
    return report, " ".join(f"[{each.text.strip()}]" if each.target else each.text.strip() for each in parts)


def said(role, content, **more):
    return {"role": role, "content": content, **more}


PLAIN = "{% for m in messages %}{{ m.role }} {{ m.content }} <end> {% endfor %}"
PLAIN += "{{ 'assistant ' * add_generation_prompt }}"
BY_PARTS = PLAIN.replace("{{ m.content }}", "{% for p in m.content %}{{ p.text }}{% endfor %}")


@pytest.mark.parametrize(
    ("template", "content"),
    [
        (PLAIN, lambda text: [{"type": "text", "value": text}]),
        (BY_PARTS, lambda text: [{"type": "text", "text": text}]),
        (BY_PARTS, lambda text: text),
    ],
)
def test_a_template_gets_contents_in_the_form_that_it_shows(template, content):
    turns = [said("user", content("w1")), said("function_call", content("w2"))]
    assert scored(turns, template)[1] == "user w1 <end> assistant [w2 <end>]"


@pytest.mark.parametrize("mark", [{"weight": 0}, {"train": False}, {"masked": True}, {"loss_weight": 0.0}])
@pytest.mark.parametrize("template", [PLAIN, corpus.TEMPLATE])
def test_a_turn_that_is_switched_off_is_no_target(mark, template):
    turns = [said("user", "w1"), said("assistant", "w2", **mark), said("user", "w3"), said("assistant", "w4")]
    text = scored(turns, template)[1]
    assert text.count("[") == 1 and text.endswith("[w4 <end>]")


def test_a_system_field_is_used_and_an_unused_field_is_named():
    report, text = scored([said("user", "w1"), said("assistant", "w2")], PLAIN, system="w3", passage="w4")
    assert text.startswith("system w3 <end> user") and "are not used: passage." in assumed(report)


def test_a_field_that_the_template_drops_is_named():
    report, _ = scored([said("user", "w1"), said("assistant", "w2", reasoning_content="w3")], PLAIN)
    warned = [each.message for each in report.warnings if each.code == "template_drops_data"]
    assert warned and all("reasoning_content" in each for each in warned)


def test_diff_scores_both_models_as_the_newer_was_trained(chats, tmp_path):
    file = write_lines(tmp_path / "test.jsonl", MESSAGES["test"])
    report = ontogeny.diff(*(chats[0] / f"checkpoint-{step}" for step in STEPS), test=file, progress=False)
    assert [report.diff.curves[0].old, report.diff.curves[0].new] == pytest.approx(chats[1], abs=1e-4)


class LearnsInContext(torch.nn.Module):
    """It predicts the tokens that have followed the current one earlier in the row."""

    def forward(self, ids):
        seen = torch.nn.functional.one_hot(ids, len(TOKENIZER)).float()
        same = (ids[:, :, None] == ids[:, None]).tril(-1).float()
        return (same @ seen.roll(-1, 1) + 0.01).log()


def test_records_are_not_packed_because_earlier_ones_help_as_examples():
    report = profile(LearnsInContext(), **MESSAGES, tokenizer=TOKENIZER)
    assert not report.runs[0].setup.settings["packed"]

"""`profile` for encoder-decoders."""

import re
from collections import Counter

import numpy as np
import pytest
import torch
import transformers

from ontogeny import InputError
from ontogeny._tasks.language import token_scores
from tests.tasks import fine_tunes
from tests.tasks.fine_tunes import END, PAD, SIZE, losses, profile, save_adapter, save_run, tokenizer, words

_IDS = {"vocab_size": SIZE, "pad_token_id": PAD, "eos_token_id": END, "d_model": 16}


def t5(seed):
    torch.manual_seed(seed)
    config = transformers.T5Config(
        **_IDS, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=PAD
    )
    return transformers.T5ForConditionalGeneration(config).eval()


def bart(seed):
    torch.manual_seed(seed)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    both = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.BartConfig(**_IDS, **both, init_std=0.3, decoder_start_token_id=END)
    model = transformers.BartForConditionalGeneration(config).eval()
    model.final_logits_bias.normal_()
    return model


def pairs(seed, count=24):
    rng = np.random.default_rng(seed)
    return [{"source": " ".join(words(rng, 8)), "target": " ".join(words(rng))} for _ in range(count)]


def encoded(records, **cutting):
    own = tokenizer()
    return [dict(own(each["source"], text_target=each["target"], **cutting)) for each in records]


@torch.no_grad()
def own_loss(model, records, **cutting):
    return model(**transformers.DataCollatorForSeq2Seq(tokenizer())(encoded(records, **cutting))).loss.item()


@pytest.mark.parametrize("build", [t5, bart])
def test_the_loss_is_transformers_own_and_comes_from_tiles(build, tmp_path, monkeypatch):
    layers, reduce = [], token_scores.reduce_logits
    monkeypatch.setattr(
        token_scores, "reduce_logits", lambda *given: layers.append(given[1]) or reduce(*given)
    )
    save_run(tmp_path, models := [build(0), build(1)])
    result = profile(tmp_path, train := pairs(0), test := pairs(1), transfer=fine_tunes.transfer())
    assert result.task == "seq2seq"
    assert losses(result) == pytest.approx([own_loss(model, test) for model in models], abs=1e-4)
    assert layers and None not in layers
    counts = Counter(token for each in encoded(train) for token in each["labels"])
    chances = [
        (counts[token] + len(counts) / SIZE) / (counts.total() + len(counts))
        for each in encoded(test)
        for token in each["labels"]
    ]
    run = result.runs[0]
    assert run.baseline.loss == pytest.approx(-np.log(chances).mean())
    suspect = run.overfitting.suspects[0]
    assert suspect.text == "<s> {source} </s> → <s> {target} </s>".format(**train[suspect.row])
    shown = result.data.examples[0]
    target = test[int(re.findall(r"\d+", shown.id)[-1]) - 1]["target"]
    assert [part.text for part in shown.parts if part.target] == [f"<s> {target} </s>"]
    assert run.trust.interval and run.features.target == "transfer" and run.order.status == "skipped"


@pytest.mark.parametrize(
    ("form", "column"),
    [
        (lambda rows: [{"b": each["source"], "a": each["target"]} for each in rows], "b,a"),
        (
            lambda rows: [{"translation": {"de": each["target"], "en": each["source"]}} for each in rows],
            "en,de",
        ),
        (lambda rows: [{"question": each["source"], "answer": each["target"]} for each in rows], None),
        (encoded, None),
    ],
)
def test_each_form_of_pairs_is_cut_as_a_tokenizer_cuts_it(form, column, tmp_path):
    save_run(tmp_path, [model := t5(0)])
    options = {"text_column": column, "length": 8, "only": "trust", "evals": {"again": form(pairs(1))}}
    result = profile(tmp_path, form(pairs(0)), form(pairs(1)), **options)
    assert [each.value[0] for each in result.runs[0].curves] == pytest.approx([*losses(result)] * 2, abs=1e-5)
    assert losses(result) == pytest.approx(
        [own_loss(model, pairs(1), truncation=True, max_length=8)], abs=1e-4
    )


def test_an_adapter_says_its_task(tmp_path):
    model = save_adapter(tmp_path, t5(0), "SEQ_2_SEQ_LM", "v")
    result = profile(tmp_path, pairs(0), pairs(1), only="trust")
    assert losses(result)[-1] == pytest.approx(own_loss(model, pairs(1)), abs=1e-4)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"translation": {"en": "a", "de": "b"}}] * 9, "--text-column en,de"),
        ([{"text": "a"}] * 9, "a source and a target"),
        ([*pairs(0, 2), {"source": "a"}], "line 3.*no text under 'target'"),
    ],
)
def test_bad_pairs_are_refused(records, message, tmp_path):
    save_run(tmp_path, [t5(0)])
    with pytest.raises(InputError, match=message):
        profile(tmp_path, records, pairs(1))

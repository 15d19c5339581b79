"""From a user's data and options to rows and budgets that suit the model and the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ontogeny._api.bench import Inputs
from ontogeny._api.residues import Residues
from ontogeny._clones.budget import fit_budget, most_fit_tokens
from ontogeny._clones.designs import DEFAULT_ORDERS, check_order
from ontogeny._data.corpus import DEFAULT_LENGTH, Corpus, build_corpus, row_length
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._data.tokens import Data, Tokens, alignment_notices, read_tokens
from ontogeny._data.writers import Spelling
from ontogeny._errors import InputError
from ontogeny._measure.intake import Hints
from ontogeny._measure.survey import Claims, vocabulary_of
from ontogeny._models.forward import Predictor
from ontogeny._models.run import Run
from ontogeny._models.tokenizers import find_tokenizer
from ontogeny._schema.base import Notice
from ontogeny._schema.options import ProfileOptions
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Task
from ontogeny._tasks.causal import Causal
from ontogeny._tasks.masked import Masked

_LARGE_MODEL = 50_000_000


@dataclass(frozen=True)
class Plan:
    task: Task
    corpus: Corpus
    source: Tokens
    """What the corpus was taken from."""
    vocabulary: int
    length: int
    """Of a row as the model gets it, special tokens included."""
    orders: list[int]
    fit_tokens: int
    show: Callable[[np.ndarray], str]
    notices: list[Notice]


def make_plan(inputs: Inputs, options: ProfileOptions, run: Run, first: Predictor) -> Plan:
    claims = Claims.of(first)
    name = options.task or claims.task or ("causal" if options.mask_id is None else "masked")
    scored_tokens = _scored_tokens(name, claims, first.device.type)
    fit_tokens = most_fit_tokens(options, first.device)

    for_text = cache(hints_for(inputs, options, run).tokenizer)

    def read(data: Data, role: str, wanted: int) -> Tokens:
        rng = stream(options.seed, "read", role == "--test")
        return read_tokens(
            data,
            role,
            tokenizer=lambda _: for_text(),
            wanted=wanted,
            column=options.text_column,
            rng=rng,
            cache=inputs.cache,
        )

    wanted = (options.sequences or 0) * (options.length or DEFAULT_LENGTH) + scored_tokens
    given = [read(*inputs.source, fit_tokens + wanted)]
    if inputs.test is not None:
        given.append(read(inputs.test, "--test", wanted))
    has_text = any(each.from_text for each in given)
    found = for_text() if has_text else _tokenizer(inputs.tokenizer, run, options, needed=False)
    notices = alignment_notices(given)

    framed = all(each.from_text or each.letters for each in given)
    task = _task(name, options, found, framed=framed)
    length = row_length(options.length, given, task.special_tokens, claims.context)
    vocabulary = vocabulary_of(first, length)
    show = Spelling(tokenizer=found).show
    if any(each.letters for each in given):
        residues = Residues.of(
            given, found, vocabulary, options.gaps, trained_on_it=inputs.train is not None, claims=claims
        )
        given, task, show = [residues.recode(each) for each in given], residues.adapt(task), residues.show
        notices += residues.notices()
    corpus = build_corpus(
        given[0],
        given[1] if inputs.test is not None else None,
        length=length - task.special_tokens,
        sequences=options.sequences or max(32, scored_tokens // length),
        fit_tokens=fit_tokens,
        vocabulary=vocabulary + (task.gap is not None),
        rng=stream(options.seed, "rows"),
    )
    notices += _data_notices(given, corpus, found)
    orders = _orders(options, corpus.fit.shape[1])
    return Plan(
        task,
        corpus,
        given[0],
        vocabulary,
        length,
        orders,
        fit_budget(options, first.device, corpus),
        show,
        notices,
    )


def hints_for(inputs: Inputs, options: ProfileOptions, run: Run) -> Hints:
    def tokenizer() -> Tokenizer:
        found = _tokenizer(inputs.tokenizer, run, options, needed=True)
        assert found is not None
        return found

    return Hints(
        inputs.transform, tokenizer, run.homes, options.length, options.batch_size, options.trust_remote_code
    )


def _scored_tokens(task: str, claims: Claims, device: str) -> int:
    tokens = 1 << 17 if device != "cpu" else 1 << 15 if claims.parameters < _LARGE_MODEL else 1 << 13
    return 2 * tokens if task == "masked" else tokens


def _tokenizer(given: Any, run: Run, options: ProfileOptions, *, needed: bool) -> Tokenizer | None:
    """Token ids can do without a tokenizer, so for them a run's broken one is passed over."""
    try:
        found = find_tokenizer(given, run.homes, trust_remote_code=options.trust_remote_code)
    except InputError:
        if needed or given is not None:
            raise
        return None
    if found is None and needed:
        remedy = "Name it with --tokenizer, or give the data as token ids in a .npy file."
        raise InputError("the data is text, and no tokenizer is stored with this run.", remedy, run.name)
    return found


def _task(name: str, options: ProfileOptions, tokenizer: Tokenizer | None, *, framed: bool) -> Task:
    """Text and alignments get the tokenizer's special tokens. Token ids are scored as they are."""
    prefix, suffix = (tokenizer.prefix, tokenizer.suffix) if tokenizer and framed else ((), ())
    if name == "causal":
        return Causal(prefix=prefix)
    mask_id = tokenizer.mask_id if tokenizer and options.mask_id is None else options.mask_id
    if mask_id is None:
        raise InputError(
            "The model is masked, and no tokenizer says which token is its mask.", "Pass --mask-id."
        )
    return Masked(prefix=prefix, suffix=suffix, mask_id=mask_id, seed=options.seed)


def _orders(options: ProfileOptions, length: int) -> list[int]:
    orders = options.orders or [order for order in DEFAULT_ORDERS[options.generator] if order <= length]
    for order in orders:
        check_order(options.generator, order, length)
    return sorted(set(orders) - {1})


def _data_notices(given: list[Tokens], corpus: Corpus, tokenizer: Tokenizer | None) -> list[Notice]:
    source, test, notices = given[0], given[-1], []
    if (
        test is not source
        and test.ids.shape == source.ids.shape
        and np.array_equal(test.ids[:4096], source.ids[:4096])
    ):
        message = (
            "--test is the same data as the clones are fitted to, so floors and test losses are too low."
        )
        notices.append(
            Notice(code="test_is_train", message=f"{message} Give held-out data, or leave --test out.")
        )
    if source.from_text and tokenizer and (unknown := float(np.mean(corpus.fit == tokenizer.unknown))) > 0.1:
        message = (
            f"{unknown:.0%} of the tokens of {source.name} are unknown to the tokenizer. Is it the right one?"
        )
        notices.append(Notice(code="unknown_tokens", message=message))
    return notices

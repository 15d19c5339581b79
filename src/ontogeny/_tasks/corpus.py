"""From a corpus to rows and budgets that suit a language model and its device."""

from dataclasses import dataclass, replace

import numpy as np

from ontogeny._data.budget import DEFAULT_LENGTH, fit_budget, most_fit_tokens, row_length
from ontogeny._data.corpus import Corpus, build_corpus
from ontogeny._data.examples import Examples
from ontogeny._data.splits import halves
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._data.tokens import Data, Tokens, alignment_notices, read_tokens
from ontogeny._data.writers import Spelling
from ontogeny._models.pretrained import context_of
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import warn
from ontogeny._schema.profile import DataUsed
from ontogeny._stats.metrics import LOSS
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language import TokenTask
from ontogeny._tasks.residues import Residues

_LARGE_MODEL = 50_000_000
_SAMPLES_SHOWN = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class CorpusSplits(Splits):
    task: TokenTask
    corpus: Corpus
    source: Tokens
    """What the corpus was taken from."""


def prepare_corpus(kind: type[TokenTask], inputs: Inputs, *, more: int = 1) -> CorpusSplits:
    """A task that asks about few of a row's tokens scores `more` times as many rows."""
    options, first, device = inputs.options, inputs.first, inputs.first.device.type
    scored_tokens = more * (
        1 << 17 if device != "cpu" else 1 << 15 if first.parameters < _LARGE_MODEL else 1 << 13
    )
    given, tokenizer = _read(inputs, most_fit_tokens(options, device), scored_tokens)
    task = kind.of(options, tokenizer, framed=all(each.from_text or each.letters for each in given))
    length = row_length(options.length, given, task.special_tokens, context_of(first.model))
    vocabulary = first(np.zeros((2, length), dtype=np.int64)).shape[2]
    task = replace(
        task, vocabulary=vocabulary, batch_size=options.batch_size, spell=Spelling(tokenizer=tokenizer).show
    )
    if any(each.letters for each in given):
        model_type = getattr(getattr(first.model, "config", None), "model_type", None)
        residues = Residues.of(
            given,
            tokenizer,
            vocabulary,
            options.gaps,
            trained_on_it=inputs.sources.train is not None,
            model_type=model_type,
        )
        given = [residues.recode(each) for each in given]
        task = replace(task, spell=residues.show, gap=int(residues.ids[0]) if residues.strip_gaps else None)
    corpus = build_corpus(
        given[0],
        given[1] if inputs.sources.test is not None else None,
        length=length - task.special_tokens,
        sequences=options.sequences or max(32, scored_tokens // length),
        fit_tokens=most_fit_tokens(options, device),
        vocabulary=vocabulary + (task.gap is not None),
        rng=stream(options.seed, "rows"),
    )
    _warn_of_data(given, corpus, tokenizer)

    def examples(name: str, ids: np.ndarray, places: np.ndarray | None) -> Examples:
        """Rows that were cut from one stream share documents with their neighbours."""
        return Examples.of_tokens(name, ids, places, times=places if corpus.layout == "stream" else None)

    real, seen = examples(given[-1].name, corpus.held_out, corpus.held_out_places), None
    if inputs.sources.train is not None and inputs.sources.test is not None:
        seen = examples(given[0].name, corpus.fit, corpus.fit_places)[: len(real)]
    return CorpusSplits(
        task=task,
        real=real,
        structure=real.structure,
        chooses=halves(len(real), real.structure, options.seed),
        seen=seen,
        baseline=task.baseline(Examples.of_tokens("", corpus.fit), real),
        metric=LOSS,
        used=DataUsed(
            length=length,
            vocabulary=vocabulary,
            fit_rows=len(corpus.fit),
            real_rows=len(real),
            real_rows_from=inputs.sources.real_rows_from(inputs.sources.test is not None),
            fit_sampled=corpus.fit_sampled,
            real_sampled=corpus.held_out_sampled,
            samples=tuple(map(task.spell, real.x[:_SAMPLES_SHOWN])),
            seen_rows=len(seen or ()),
        ),
        resolved={
            "sequences": len(real),
            "length": length,
            "fit_tokens": fit_budget(options, device, corpus),
        },
        hashes={"fit_rows": key_of(corpus.fit), "real_rows": key_of(corpus.held_out)},
        corpus=corpus,
        source=given[0],
    )


def _read(inputs: Inputs, fit_tokens: int, scored_tokens: int) -> tuple[list[Tokens], Tokenizer | None]:
    """The source, and the held-out tokens if there are any."""
    options = inputs.options

    def read(data: Data, role: str, more: int) -> Tokens:
        return read_tokens(
            data,
            role,
            tokenizer=lambda _: inputs.tokenizer,
            wanted=(options.sequences or 0) * (options.length or DEFAULT_LENGTH) + scored_tokens + more,
            column=options.text_column,
            rng=stream(options.seed, "read", role == "--test"),
            cache=inputs.sources.cache,
        )

    given = [read(*inputs.sources.source, fit_tokens)] + (
        [] if inputs.sources.test is None else [read(inputs.sources.test, "--test", 0)]
    )
    for notice in alignment_notices(given):
        warn(notice.code, notice.message)
    return given, inputs.tokenizer if any(each.from_text for each in given) else inputs.tokenizer_for_ids()


def _warn_of_data(given: list[Tokens], corpus: Corpus, tokenizer: Tokenizer | None) -> None:
    source, test = given[0], given[-1]
    if (
        test is not source
        and test.ids.shape == source.ids.shape
        and np.array_equal(test.ids[:4096], source.ids[:4096])
    ):
        message = (
            "--test is the same data as the clones are fitted to, so floors and test losses are too low."
        )
        warn("test_is_train", f"{message} Give held-out data, or leave --test out.")
    if source.from_text and tokenizer and (unknown := float(np.mean(corpus.fit == tokenizer.unknown))) > 0.1:
        message = f"{unknown:.0%} of the tokens of {source.name} are unknown to the tokenizer."
        warn("unknown_tokens", f"{message} Is it the right one?")

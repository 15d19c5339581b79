"""Predict each token from those before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from ontogeny._data.chats import exchange_fields, read_exchanges
from ontogeny._data.encoded import IGNORED
from ontogeny._data.examples import Examples
from ontogeny._data.records import Records
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._models.forward import Predictor
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.notes import assume
from ontogeny._tasks.inputs import DataOptions, Inputs
from ontogeny._tasks.language import TokenTask
from ontogeny._tasks.queries import Queries, Row, Rows


@dataclass(frozen=True, kw_only=True)
class Causal(TokenTask):
    name = "causal"
    shift = 1

    @classmethod
    def claims(cls, architecture: str, config: Any) -> bool:
        return architecture.endswith("ForCausalLM")

    @classmethod
    def auto_class(cls, config: Any) -> str:
        return "AutoModelForCausalLM"

    @classmethod
    def of(cls, options: DataOptions, tokenizer: Tokenizer | None, *, framed: bool) -> Self:
        return cls(prefix=tokenizer.prefix if tokenizer and framed else ())

    @classmethod
    def takes(cls, fields: Sequence[str], options: DataOptions) -> tuple[str, ...]:
        if encoded := super().takes(fields, options):
            return encoded
        used = exchange_fields(fields, options.text_column)
        if fields and not used and "," in (named := options.text_column or "") and named not in fields:
            cause = f"--text-column names {named}, and the records have {', '.join(fields)[:200]}."
            raise InputError(cause, "Name the prompt and its completion among them.")
        is_corpus = used and not options.text_column and cls.has_plain_text(fields, options, ",".join(used))
        return () if is_corpus else used

    def rows_with_prompts(
        self, records: Records, inputs: Inputs
    ) -> tuple[list[Row], list[np.ndarray] | None]:
        if "input_ids" in records.used:
            return super().rows_with_prompts(records, inputs)
        exchanges, on_all = read_exchanges(records, inputs.tokenizer), inputs.options.loss_on == "all"
        inputs.tokenizer.doubt_unknown(np.concatenate([each.ids for each in exchanges]), records.name)
        if inputs.options.loss_on is None:
            remedy = "If training counted the prompts too, pass --loss-on all."
            assume("the targets", "Only the answers are scored.", remedy)
        rows = [Row(ids, np.where(answers | on_all, ids, IGNORED)) for ids, answers in exchanges]
        return rows, [~each.answers for each in exchanges]

    def check(self, predictor: Predictor, examples: Examples) -> bool:
        mixes = super().check(predictor, examples)
        rows = np.asarray(self.trial_batch(predictor, examples))
        half, changed, laws = rows.shape[1] // 2, rows.copy(), []
        changed[:, half:] = (changed[:, half:] + 1) % self.vocabulary
        for each in (rows, changed):
            with private_randomness(0):
                logits = predictor(each)
            laws.append(logits[:, :half].float().softmax(-1))
        if float((laws[0] - laws[1]).abs().sum(-1).max()) > max(1e-3, 32 * torch.finfo(logits.dtype).eps):
            raise InputError(
                "the model is not causal: its predictions change with later tokens.",
                "Its logits at position j must predict token j + 1. For a masked model, pass --task masked.",
                predictor.where,
            )
        return mixes

    def queries(self, rows: Rows) -> Queries:
        """Every token of the row is scored, except a first one that has nothing before it."""
        inputs, counts, sites = self._framed(rows)
        ranks = np.arange(0 if self.prefix else 1, rows.shape[1])
        places = ranks + len(self.prefix)
        counted = ranks < counts[:, None]
        return Queries(
            inputs,
            counts + self.special_tokens,
            np.tile(places - 1, (len(rows), 1)),
            sites[:, ranks],
            inputs[:, places],
            counted / counted.sum(axis=1, keepdims=True),
        )

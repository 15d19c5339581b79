"""The clones, and how a checkpoint stands to their generators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from ontogeny._data.examples import Examples
from ontogeny._data.text.tokens import Tokens
from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._questions.history import TEST, History
from ontogeny._questions.measurement import Measurement, Scores
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._research.generators.alphabet import Alphabet
from ontogeny._research.generators.assemble import assemble
from ontogeny._research.generators.checks import Cloner
from ontogeny._research.generators.clones import Clones
from ontogeny._research.generators.designs import DEFAULT_ORDERS, check_order
from ontogeny._research.generators.fit import steps_for
from ontogeny._research.generators.fitter import Fitter, device_for_generators
from ontogeny._research.generators.gaussian import softened
from ontogeny._research.generators.sampling import Sampling
from ontogeny._research.order.measure_classes import make_clones, refuse_obstacles
from ontogeny._research.order.measure_control import MOST_CONTROL_ROWS, ControlSample
from ontogeny._research.order.schema import GalleryRow, OrderOptions, clone_name
from ontogeny._runtime.cache import Arrays, Cache
from ontogeny._runtime.keys import key_of
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.text.corpus import split_corpus

_FEWEST_CLONE_ROWS = 128
"""By default the clones share one held-out set's worth of rows, but each gets at least so many."""


@dataclass(frozen=True, eq=False)
class GeneratorProbe(Measurement):
    """The model's mean log-probability under each generator, on each probed row.

    An over-sharp model is softened first. Sharpening a blunt one would credit it too early.
    """

    forward: Pass
    weights: Float[np.ndarray, "rows asked generators slots"]

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        (read,), scale = outputs, min(float(outputs[0]["scale"]), 1)
        # A contrast's weights sum to zero in every context, so a scale on the logits scales the contrast.
        chosen = (
            scale * read["probed"] if "probed" in read else np.log(softened(scale * read["logits"]))[:, None]
        )
        return {"scale": np.array(scale), "scores": np.einsum("rags,ras->rg", self.weights, chosen)}


class OrderPlan(Plan):
    clones: Clones
    gallery: Sequence[GalleryRow] = ()
    packed: Splits | None = None
    """The data in the clones' short rows of one length, where the scored rows are others."""

    def __init__(self, splits: Splits, options: OrderOptions, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        # A monitor's clones keep their size, so that its stored observations stay comparable.
        self._is_live = inputs.run.is_live
        self._shares_rows = inputs.options.sequences is None and not self._is_live
        if splits.task.scores_examples:
            refuse_obstacles(splits)
        elif splits.records:
            self.packed = _packed(splits, inputs)
        elif splits.corpus is not None:
            self.packed = splits.in_short_rows

    @classmethod
    def resolved(cls, splits: Splits, options: OrderOptions) -> dict[str, Any]:
        if splits.records:
            return {}
        if splits.corpus is None:
            if options.orders and max(options.orders) > 2:
                raise InputError(
                    "A classifier's clones have orders 1 and 2: means and covariances.", "Leave --orders out."
                )
            return {}
        length = splits.corpus.fit.shape[1]
        orders = options.orders or [order for order in DEFAULT_ORDERS[options.generator] if order <= length]
        for order in orders:
            check_order(options.generator, order, length)
        return {"orders": sorted({1, *orders})}

    def is_slow(self, cache: Cache) -> bool:
        return self.splits.corpus is not None and cache.get(*self._fitted) is None

    @property
    def outlook(self) -> str:
        generators = 2 * (len(self.resolved(self.splits, self.options)["orders"]) - 1)
        tokens = self.splits.resolved["fit_tokens"]
        return (
            f"The order of learning comes on top of that. It fits {generators} small models, "
            f"on a budget of {tokens:,} tokens each. At the default budget this takes 2 to 7 minutes on two "
            f"cores{', or longer for a masked model' * self.splits.task.draws_targets}, with up to 2 GB more "
            "memory and 600 MB of disk. To skip it, name the other sections in --only."
        )

    @property
    def _fitted(self) -> tuple[str, str]:
        """The cache entry which says that these generators are in the cache."""
        return "fitted", key_of(self.splits.hashes, self.splits.resolved, self.options.model_dump())

    def measurements(self, cache: Cache) -> dict[str, Measurement]:
        splits, tokens = self.packed or self.splits, None
        if splits.corpus is not None:
            passes, tokens = self._of_corpus(splits, cache), self.clones.probe.tokens
            cache.put(*self._fitted, {})
        else:
            self.clones, passes, self.gallery, rows = make_clones(
                splits, self.options.seed, cache, is_live=self._is_live
            )
            self.used = {"fit_rows": rows, "fit_sampled": rows < len(splits.fit)}
        probe = GeneratorProbe(
            Pass(splits.task, splits.test, splits.chooses, tokens), self.clones.probe.weights
        )
        return {
            "probe": probe,
            TEST: Scores(Pass(splits.task, splits.test), splits.task.kept_scores),
            **{clone_name(order): Scores(forward) for order, forward in passes.items()},
        }

    def follow_up(self, history: History, loader: Loader) -> Iterator[Request]:
        """The control clone is sampled from the last checkpoint, and then scored by all."""
        task, real = (self.packed or self.splits).task, (self.packed or self.splits).test.x
        if self.options.generator == "squared" and task.draws_targets:
            yield Request(
                "sample",
                ControlSample(task, self.cloner.alphabet, real, self.cloner.sampling, self.options.seed),
                -1,
            )
            for rows in history["sample", "rows"]:
                repeated = np.resize(rows, (2 * MOST_CONTROL_ROWS, real.shape[1]))
                yield Request("control", Scores(Pass(task, Examples.of_tokens("the control", repeated))))

    def _of_corpus(self, splits: Splits, cache: Cache) -> dict[int, Pass]:
        task, corpus, options = splits.task, splits.corpus, self.options
        assert corpus is not None
        alphabet = Alphabet.of(corpus.fit, task.vocabulary, gapped=task.gap is not None)
        self.cloner = Cloner(
            alphabet, Sampling(options.sampler, options.sweeps), options.seed, task.spell, corpus
        )
        steps = steps_for(splits.resolved["fit_tokens"], corpus.layout)
        fitter = Fitter(
            corpus,
            alphabet,
            options.generator,
            task.generates,
            steps,
            options.seed,
            device_for_generators(self.device),
            cache,
        )
        self.clones = assemble(fitter, self.cloner, task, self.resolved(splits, options)["orders"][1:])
        # A masked clone may have fewer rows than the real data. They are scored again, under other masks.
        count, length = corpus.held_out.shape
        if self._shares_rows:
            count = min(count, max(count // len(self.clones.clones), _FEWEST_CLONE_ROWS))
        return {
            each.order: Pass(task, Examples.of_tokens("a clone", np.resize(each.rows, (count, length))))
            for each in self.clones.clones
            if each.rows is not None
        }


def _packed(splits: Splits, inputs: Inputs) -> Splits:
    if not splits.task.reads_corpus:
        raise NotApplicableError(f"There are no clones for the task {splits.task.name}.")
    if inputs.options.only is None:
        raise NotApplicableError(
            "It is not measured by default on rows of different lengths, such as chats, because it would take"
            " longer than the rest.",
            "To measure it, pass --only order.",
        )

    def stream_of(examples: Examples) -> Tokens:
        assert examples.lengths is not None and examples.mask is not None
        whole = np.where(examples.mask, examples.y, examples.x)
        return Tokens(
            examples.name, whole[np.arange(whole.shape[1]) < examples.lengths[:, None]].astype(np.int64)
        )

    given = [splits.all_train, splits.test][: len(inputs.sources.given)]
    return split_corpus(type(splits.task), inputs, list(map(stream_of, given)))


PLAN = OrderPlan

"""The bench of a causal or masked language model."""

from dataclasses import dataclass

import numpy as np
import torch

from ontogeny._api.bench import NOT_ASKED, Bench, Inputs, Skipped
from ontogeny._api.control import control_of
from ontogeny._api.overlaps import token_overlap
from ontogeny._api.plan import Plan, hints_for, make_plan
from ontogeny._api.probing import Probing, columns_of, probe_on
from ontogeny._api.scored_run import ScoredRun
from ontogeny._clones.alphabet import Alphabet
from ontogeny._clones.assemble import assemble
from ontogeny._clones.checks import SAMPLES_SHOWN, Cloner
from ontogeny._clones.clones import Clones
from ontogeny._clones.fit import steps_for
from ontogeny._clones.fitter import Fitter
from ontogeny._clones.sampling import Sampling
from ontogeny._data.labelled import read_whole
from ontogeny._errors import InputError
from ontogeny._measure.intake import find_intake
from ontogeny._measure.reading import Reader
from ontogeny._measure.scores import REAL, SEEN, clone_name
from ontogeny._measure.survey import code_of, vet
from ontogeny._measure.tokens import TokenGauge
from ontogeny._models.forward import Predictor
from ontogeny._models.loader import Loader
from ontogeny._models.run import Run
from ontogeny._questions.evidence import RealRows, SeenRows
from ontogeny._runtime.cache import Cache
from ontogeny._runtime.keys import key_of
from ontogeny._schema.base import Example
from ontogeny._schema.options import ProfileOptions
from ontogeny._schema.order import OrderAnswer
from ontogeny._schema.result import DataUsed
from ontogeny._stats.sampling import stream
from ontogeny._stats.structure import Structure, ranks


@dataclass(frozen=True)
class Language:
    inputs: Inputs
    options: ProfileOptions
    loader: Loader
    plan: Plan
    probing: Probing | Skipped

    @classmethod
    def of(
        cls, inputs: Inputs, options: ProfileOptions, loader: Loader, run: Run, first: Predictor
    ) -> "Language":
        if inputs.transfer is None and (options.group_column or options.time_column):
            remedy = "Leave it out: a corpus is taken in the order of its file, which allows for documents."
            raise InputError("A language model's rows have no groups or times.", remedy)
        plan, probing = make_plan(inputs, options, run, first), NOT_ASKED
        if not options.asks("features"):
            return cls(inputs, options, loader, plan, probing)
        if inputs.transfer is None:
            return cls(
                inputs,
                options,
                loader,
                plan,
                Skipped("There is nothing to probe on.", "Give labelled texts as --transfer."),
            )
        target, reader = (
            read_whole(inputs.transfer, "--transfer", columns_of(options)),
            Reader(options.layer, with_outputs=False),
        )
        intake = find_intake(
            target, first, hints_for(inputs, options, run), lambda feed: reader.read(first, feed, tapped=1)
        )
        return cls(inputs, options, loader, plan, probe_on(target, intake, reader, first, options))

    def vet(self, run: Run, predictor: Predictor) -> str:
        rows = self.plan.task.queries(self.plan.corpus.held_out[:2]).inputs
        vet(predictor, self.plan.task, rows, self.plan.vocabulary)
        return code_of(predictor, self.loader, torch.tensor(rows))

    def bench(self, cache: Cache) -> Bench:
        plan, options, corpus, task = self.plan, self.options, self.plan.corpus, self.plan.task
        has_test, has_train = self.inputs.test is not None, self.inputs.train is not None
        alphabet = Alphabet.of(corpus.fit, plan.vocabulary, gapped=task.gap is not None)
        cloner = Cloner(alphabet, Sampling(options.sampler, options.sweeps), options.seed, plan.show, corpus)
        instrument = self._instrument(cloner, cache) if options.asks("order") else None
        # A masked clone may have fewer rows than the real data. They are scored again, under other masks.
        rows = {REAL: corpus.held_out} | {
            clone_name(each.order): np.resize(each.rows, corpus.held_out.shape)
            for each in (instrument.clones if instrument else ())
            if each.rows is not None
        }
        if has_train and has_test:
            rows[SEEN] = corpus.fit[: len(corpus.held_out)]
        sets = {name: task.queries(each) for name, each in rows.items()}
        places, overlap, contexts = corpus.held_out_places, None, None
        real = RealRows.of(
            len(corpus.held_out), self._structure(places), stream(options.seed, "halves"), places=places
        )
        if has_train and has_test and options.asks("trust"):
            overlap, contexts = token_overlap(plan, sets[REAL], cache)
        probe = instrument.probe if instrument else None
        gauge = TokenGauge(sets, task, plan.vocabulary, options.batch_size, real.chooses, probe, contexts)

        def finish_order(scored: ScoredRun, answer: OrderAnswer) -> OrderAnswer:
            if options.generator != "squared" or task.name == "causal":
                return answer
            return answer.model_copy(update={"control": control_of(scored, gauge, cloner, corpus.held_out)})

        probing = self.probing
        return Bench(
            task=task.name,
            data=DataUsed(
                length=plan.length,
                vocabulary=plan.vocabulary,
                fit_rows=len(corpus.fit),
                real_rows=len(corpus.held_out),
                real_rows_from=self.inputs.real_rows_from(has_test),
                fit_sampled=corpus.fit_sampled,
                real_sampled=corpus.held_out_sampled,
                samples=tuple(map(plan.show, corpus.held_out[:SAMPLES_SHOWN])),
                seen_rows=len(rows.get(SEEN, ())),
            ),
            gauges=[gauge] if isinstance(probing, Skipped) else [gauge, probing.gauge],
            real=real,
            instrument=instrument or NOT_ASKED,
            probed=probing if isinstance(probing, Skipped) else probing.rows,
            seen=self._seen(len(rows[SEEN])) if SEEN in rows else None,
            overlap=overlap,
            notices=plan.notices,
            resolved={
                "orders": [1, *plan.orders],
                "sequences": len(corpus.held_out),
                "length": plan.length,
                "fit_tokens": plan.fit_tokens,
            },
            hashes={"fit_rows": key_of(corpus.fit), "real_rows": key_of(corpus.held_out)},
            finish_order=finish_order,
        )

    def _instrument(self, cloner: Cloner, cache: Cache) -> Clones:
        plan, options = self.plan, self.options
        causal, steps = plan.task.name == "causal", steps_for(plan.fit_tokens, plan.corpus.layout)
        fitter = Fitter(
            plan.corpus,
            cloner.alphabet,
            options.generator,
            causal,
            steps,
            options.seed,
            self.loader.device,
            cache,
        )
        return assemble(fitter, cloner, plan.task, plan.orders)

    def _structure(self, places: np.ndarray | None) -> Structure:
        """Rows that were cut from one stream share documents with their neighbours."""
        return Structure(
            times=ranks(places) if places is not None and self.plan.corpus.layout == "stream" else None
        )

    def _seen(self, count: int) -> SeenRows:
        corpus = self.plan.corpus
        places = np.arange(count) if corpus.fit_places is None else corpus.fit_places[:count]

        def show(index: int, with_picture: bool) -> Example:
            return Example(row=places[index], text=self.plan.show(corpus.fit[index])[:500])

        return SeenRows(self._structure(places), places, show)

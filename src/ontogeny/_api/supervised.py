"""The bench of a classifier or regressor."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ontogeny._api import moment_clones
from ontogeny._api.bench import NOT_ASKED, Bench, Inputs, Skipped
from ontogeny._api.labelled_plan import LabelledPlan, intake_for, make_labelled_plan
from ontogeny._api.moment_clones import MomentClones
from ontogeny._api.overlaps import labelled_overlap, transfer_notices
from ontogeny._api.pac_bayes import pac_bayes
from ontogeny._api.plan import hints_for
from ontogeny._api.probing import Probing, columns_of, probe_on
from ontogeny._api.scored_run import ScoredRun
from ontogeny._data.blocks import read_blocks
from ontogeny._data.labelled import read_whole
from ontogeny._errors import InputError
from ontogeny._measure.labelled import LabelGauge, Rows, check_width
from ontogeny._measure.reading import Reader
from ontogeny._measure.scores import REAL, SEEN, clone_name
from ontogeny._measure.survey import code_of
from ontogeny._models.forward import Predictor
from ontogeny._models.loader import Loader
from ontogeny._models.run import Run
from ontogeny._questions.evidence import RealRows, SeenRows
from ontogeny._runtime.cache import Cache
from ontogeny._runtime.keys import key_of
from ontogeny._schema.base import Notice
from ontogeny._schema.options import ProfileOptions
from ontogeny._schema.order import OrderAnswer
from ontogeny._schema.result import DataUsed
from ontogeny._stats.geometry import signal_to_noise
from ontogeny._stats.sampling import stream
from ontogeny._tasks.labelled import Classification

_ROWS_FOR_COLLAPSE = 4000
_MOST_CLONED_ROWS = 2000
_MOST_SHUFFLED_ROWS = 1000


@dataclass(frozen=True)
class Supervised:
    inputs: Inputs
    options: ProfileOptions
    loader: Loader
    plan: LabelledPlan
    sets: dict[str, Rows]
    probing: Probing | Skipped
    notices: list[Notice]

    @classmethod
    def of(
        cls, inputs: Inputs, options: ProfileOptions, loader: Loader, run: Run, first: Predictor
    ) -> "Supervised":
        plan, reader = (
            make_labelled_plan(inputs, options, hints_for(inputs, options, run), first),
            Reader(options.layer),
        )
        sets = {REAL: plan.rows(plan.real)} | (
            {} if inputs.train is None else {SEEN: plan.rows(plan.train[: plan.budget])}
        )
        subject = cls(inputs, options, loader, plan, sets, NOT_ASKED, plan.notices())
        if not options.asks("features"):
            return subject
        if inputs.transfer is not None:
            target = read_whole(
                inputs.transfer, "--transfer", replace(columns_of(options), inputs=plan.train.columns)
            )
            alike = target.kind == plan.train.kind and (target.x.dtype, target.x.shape[1:]) == (
                plan.train.x.dtype,
                plan.train.x.shape[1:],
            )
            intake = plan.intake if alike else intake_for(target, first, hints_for(inputs, options, run))
            probing = probe_on(target, intake, reader, first, options, (plan.task, plan.classes))
            subject.notices.extend(
                transfer_notices(target, plan.train) if alike and inputs.train is not None else ()
            )
        elif plan.has_test:
            probing = probe_on(
                plan.real, plan.intake, reader, first, options, (plan.task, plan.classes), sets[REAL]
            )
        else:
            probing = Skipped("There is nothing to probe on.", "Give --transfer, or --test.")
        return (
            replace(subject, probing=probing)
            if isinstance(probing, Skipped)
            else subject._with(probing, first)
        )

    def _with(self, probing: Probing, first: Predictor) -> "Supervised":
        """Adds the diagnostics that need the model's own rows, which are then read only once."""
        plan, gauge, sets = self.plan, probing.gauge, dict(self.sets)
        if probing.rows.source == "test":
            sets[REAL] = replace(sets[REAL], tapped=len(gauge.target.parts))
        if SEEN in sets and isinstance(plan.task, Classification):
            count = min(
                _ROWS_FOR_COLLAPSE, len(sets[SEEN]), gauge.reader.affordable_rows(first, sets[SEEN].feed)
            )
            sets[SEEN] = replace(sets[SEEN], tapped=count)
            gauge = replace(gauge, collapse=(plan.task, sets[SEEN]))
        real, shuffled = sets[REAL], {}
        sample = next(real.feed[:1].batches())[1]
        if isinstance(sample, torch.Tensor):
            count = min(len(real), _MOST_SHUFFLED_ROWS, max(128, plan.budget // 8))
            for name, block in read_blocks(
                self.options.blocks, tuple(sample.shape[1:]), plan.train.columns
            ).items():
                # The rows are in random order, so each one's neighbour is a random donor.
                shuffled[name] = Rows(
                    real.feed[:count].shuffled(block, np.roll(np.arange(count), 1)), real.targets[:count]
                )
        elif self.options.blocks:
            raise InputError("Texts have no blocks to shuffle.", "Leave --blocks out.")
        gauge = replace(
            gauge,
            blocks=(plan.task, real, shuffled),
            key=key_of(gauge.key, self.options.blocks, list(shuffled)),
        )
        return replace(self, sets=sets, probing=Probing(gauge, replace(probing.rows, blocks=tuple(shuffled))))

    def vet(self, run: Run, predictor: Predictor) -> str:
        plan, few = self.plan, self.plan.train[:8]
        if intake_for(few, predictor, hints_for(self.inputs, self.options, run)).key(few) != plan.intake.key(
            few
        ):
            remedy = "Profile the runs one by one, or give all of them one --tokenizer or --transform."
            raise InputError("it prepares its inputs in another way than the first run.", remedy, run.name)
        check_width(Reader().read(predictor, plan.intake.feed(few)).outputs, plan.task, predictor)
        return code_of(predictor, self.loader, next(plan.intake.feed(few).batches())[1])

    def bench(self, cache: Cache) -> Bench:
        plan, options, targets = self.plan, self.options, self.sets[REAL].targets
        used = plan.train[: max(plan.budget, moment_clones.MOST_FIT_ROWS)]
        hashes = {"fit_rows": used.key(), "real_rows": plan.real.key()}
        key = key_of(
            list(hashes.values()),
            plan.intake.key(used[: plan.budget]),
            plan.task,
            plan.classes,
            plan.has_test,
        )
        rng, units = stream(options.seed, "halves"), {}
        if plan.classes is None:
            units = {
                "loss_unit": targets.var(axis=0).mean() or 1.0,
                "error_unit": targets.std(axis=0).mean() or 1.0,
            }
        real = RealRows.of(
            len(targets),
            plan.structure(plan.real),
            rng,
            targets if plan.classes else None,
            places=plan.real.rows,
            **units,
        )
        real = real if plan.classes else replace(real, labels=targets[:, 0])
        clones = self._clones(key, cache)
        made = clones if isinstance(clones, MomentClones) else None
        key = key_of(
            key,
            made and made.key,
            real.chooses,
            [(name, len(rows)) for name, rows in self.sets.items()],
            options.batch_size,
        )
        gauge = LabelGauge(
            self.sets | (made.sets if made else {}),
            plan.task,
            Reader(options.layer),
            real.chooses,
            made.instrument.probe if made else None,
            key,
        )
        probing, checks_trust = self.probing, SEEN in self.sets and plan.has_test and options.asks("trust")
        return Bench(
            task=plan.task.name,
            data=DataUsed(
                length=None,
                vocabulary=None,
                fit_rows=made.fit_rows if made else 0,
                real_rows=len(plan.real),
                real_rows_from=self.inputs.real_rows_from(plan.has_test),
                fit_sampled=bool(made and made.fit_rows < len(plan.fit)),
                real_sampled=plan.real_sampled,
                samples=(),
                seen_rows=len(self.sets.get(SEEN, ())),
                training_rows=len(plan.train),
                classes=plan.classes.names if plan.classes else (),
                preprocessing=plan.intake.description,
            ),
            gauges=[gauge] if isinstance(probing, Skipped) else [gauge, probing.gauge],
            real=real,
            instrument=clones if isinstance(clones, Skipped) else clones.instrument,
            probed=probing if isinstance(probing, Skipped) else probing.rows,
            seen=self._seen() if SEEN in self.sets else None,
            overlap=labelled_overlap(plan, cache) if checks_trust else None,
            notices=self.notices,
            resolved={"sequences": plan.budget},
            hashes=hashes,
            finish_order=partial(_with_accuracy, made),
            more_bounds=partial(pac_bayes, plan, self.sets.get(SEEN), key, options.seed),
        )

    def _clones(self, key: str, cache: Cache) -> MomentClones | Skipped:
        plan, fit = self.plan, self.plan.rows(self.plan.fit)
        if not self.options.asks("order"):
            return NOT_ASKED
        if plan.classes is None:
            return Skipped("Clones keep the moments of classes, and a regression has none.")
        if reason := moment_clones.obstacle(fit, len(plan.classes.names)):
            return Skipped(reason)
        count = min(_MOST_CLONED_ROWS, max(plan.budget // 4, 100), max(len(plan.real), 500))
        return moment_clones.make_clones(
            fit,
            self.sets[REAL],
            plan.classes.names,
            count,
            key,
            self.options.seed,
            cache,
            by_column=bool(plan.train.columns),
        )

    def _seen(self) -> SeenRows:
        plan, targets = self.plan, self.sets[SEEN].targets
        seen, names, context = plan.train[: len(targets)], plan.classes.names if plan.classes else (), None
        if len(names) == 2 and seen.kind == "array" and 1 < targets.sum() < len(targets) - 1:
            context = (
                signal_to_noise(seen.x.reshape(len(seen), -1), targets == 1) * len(plan.train) / len(seen)
            )
        return SeenRows(
            plan.structure(seen),
            seen.rows,
            lambda index, pictured: seen.shown(
                index, names[targets[index]] if names else None, with_picture=pictured
            ),
            names,
            context,
        )


def _with_accuracy(made: MomentClones | None, scored: ScoredRun, answer: OrderAnswer) -> OrderAnswer:
    def accuracy(name: str) -> tuple[float | None, ...]:
        return scored.history.series(lambda scores: 1.0 - scores.errors[name])

    clones = tuple(
        clone.model_copy(update={"accuracy": accuracy(clone_name(clone.order))}) for clone in answer.clones
    )
    return answer.model_copy(
        update={
            "clones": clones,
            "real_accuracy": accuracy(REAL),
            "gallery": tuple(made.gallery if made else ()),
        }
    )

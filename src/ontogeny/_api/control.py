"""The control clone: rows sampled from a masked run's own last checkpoint."""

from dataclasses import replace

import numpy as np

from ontogeny._api.scored_run import ScoredRun, score_run
from ontogeny._clones.checks import SAMPLES_SHOWN, Cloner
from ontogeny._measure.control import MOST_ROWS, sample_control
from ontogeny._measure.tokens import TokenGauge
from ontogeny._models.forward import Predictor
from ontogeny._runtime.cache import Arrays, pack_text, unpack_text
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._schema.clones import Mixing
from ontogeny._schema.order import Control
from ontogeny._tasks.masked import Masked

_CONTROL = "control"


def control_of(scored: ScoredRun, gauge: TokenGauge, cloner: Cloner, real: np.ndarray) -> Control:
    """A pass of its own, so that a new last checkpoint leaves all other scores in the cache."""
    task, scorer, last = gauge.task, scored.scorer, scored.usable[-1]
    assert isinstance(task, Masked) and last.scores is not None

    def compute() -> Arrays:
        predictor = Predictor.of(last.checkpoint, scorer.loader)
        with stage("Sampling the control clone", 1) as advance, private_randomness(0):
            rows, mixing = sample_control(
                predictor, task, cloner.alphabet, real, cloner.sampling, cloner.seed, advance
            )
        return {"rows": rows, "mixing": pack_text(mixing.model_dump_json())}

    settings = (
        task,
        cloner.sampling,
        list(vars(cloner.alphabet).values()),
    )
    stored = scorer.cache.fetch(
        "controls", key_of(scored.code, last.scores.weights_key, real, settings), compute
    )
    sets = {_CONTROL: task.queries(np.resize(stored["rows"], (2 * MOST_ROWS, real.shape[1])))}
    alone = TokenGauge(sets, task, gauge.vocabulary, gauge.batch_size)
    again = score_run(scored.run, replace(scorer, gauges=[alone]), scored.code)
    return Control(
        loss=again.history.series(lambda scores: scores.losses[_CONTROL]),
        mixing=Mixing.model_validate_json(unpack_text(stored["mixing"])),
        samples=tuple(map(cloner.show, stored["rows"][:SAMPLES_SHOWN])),
    )

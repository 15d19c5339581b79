"""The answer to the order question, in plain words."""

from collections.abc import Callable
from functools import partial

from ontogeny._research.order.schema import Clone, across_seeds
from ontogeny._research.words import order_name
from ontogeny._schema.profile import Profile, RunResult
from ontogeny._views.checkpoints import is_snapshot, last_index
from ontogeny._views.words import cannot_tell, clock, moment, number, sentence, series, step

Namer = Callable[[int], str]


def sentences(result: Profile) -> list[str]:
    answered = [run for run in result.runs if run.order.status == "answered"]
    if not answered:
        order = result.runs[0].order
        return [] if order.status == "skipped" else cannot_tell(order, "what was learned when")
    run, name = answered[0], partial(order_name, generator=result.generator)
    if len(result.runs) > 1:
        said = _of_seeds(name, result)
    elif is_snapshot(run):
        said = _of_one_checkpoint(name, run)
    else:
        said = _of_one_run(name, run)
    return said + _unresolved(run)


def _having(run: RunResult, *statuses: str) -> list[Clone]:
    return [clone for clone in run.order.clones if clone.status in statuses]


def _names(name: Namer, clones: list[Clone]) -> str:
    return series([name(clone.order) for clone in clones])


def _with_shares(name: Namer, clones: list[Clone], run: RunResult) -> str:
    return series([f"{name(clone.order)} (share {number(clone.share[last_index(run)])})" for clone in clones])


def _learned(name: Namer, times: list[tuple[int, str]]) -> str:
    parts = [
        f"{name(order)}{' were learned' * (index == 0)} {when}" for index, (order, when) in enumerate(times)
    ]
    return series(parts)


def _when(clone: Clone) -> str:
    low, high = clone.learned_at_interval or (0, 0)
    if 1 + high > 2 * (1 + low):
        return f"between {clock()}s {step(low)} and {step(high)}"
    return f"by {moment(clone.learned_at)}"


def _of_one_run(name: Namer, run: RunResult) -> list[str]:
    said = []
    if early := _having(run, "before_first_checkpoint"):
        first = next(checkpoint.step for checkpoint in run.checkpoints if checkpoint.status == "ok")
        said.append(f"{_names(name, early)} were learned before {moment(first)}, the first checkpoint")
    if learned := sorted(_having(run, "learned"), key=lambda clone: clone.learned_at or 0):
        said.append(_learned(name, [(clone.order, _when(clone)) for clone in learned]))
    if learning := _having(run, "learning"):
        said.append(f"{_with_shares(name, learning, run)} are still being learned")
    if waiting := _having(run, "not_started"):
        said.append(f"the last checkpoint shows no sign of {_names(name, waiting)}")
    return list(map(sentence, said))


def _of_one_checkpoint(name: Namer, run: RunResult) -> list[str]:
    verbs = {
        "before_first_checkpoint": "holds",
        "learning": "holds part of the",
        "not_started": "shows no sign of",
    }
    parts = [
        f"{verb} {_with_shares(name, _having(run, status), run)}"
        for status, verb in verbs.items()
        if _having(run, status)
    ]
    return [
        *(sentence(f"{'it' if index else 'this model'} {part}") for index, part in enumerate(parts)),
        "One checkpoint can show which orders are held, but not when or in what sequence they were learned.",
    ]


def _of_seeds(name: Namer, result: Profile) -> list[str]:
    orders, said, times = across_seeds(result.runs), [], []
    verbs = {
        "before_first_checkpoint": "were learned before the first checkpoint",
        "learning": "are still being learned",
        "not_started": "have not been started",
    }
    for order in orders:
        if set(order.statuses) == {"learned"} and order.learned_at_range:
            low, high = map(step, order.learned_at_range)
            times.append((order.order, f"by {moment(order.learned_at_mean)} ({low} to {high})"))
    if times:
        said.append(f"across {len(result.runs)} runs, {_learned(name, times)}")
    for status, verb in verbs.items():
        if same := [name(order.order) for order in orders if set(order.statuses) == {status}]:
            said.append(f"in every run, {series(same)} {verb}")
    said += [f"{run.name} gave no answer" for run in result.runs if run.order.status != "answered"]
    return list(map(sentence, said))


def _unresolved(run: RunResult) -> list[str]:
    orders = [str(clone.order) for clone in _having(run, "unresolved")]
    if not orders:
        return []
    return [f"Order{'s' * (len(orders) > 1)} {series(orders)} could not be resolved."]

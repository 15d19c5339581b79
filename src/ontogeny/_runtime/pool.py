"""Worker processes on this machine, each with its own share of the cores and of the GPUs."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, TypeVar

from ontogeny._errors import InputError
from ontogeny._runtime.cores import thread_settings
from ontogeny._runtime.memory import release

Value = TypeVar("Value")


class Processes:
    """Each has an executor to itself, since an executor gives all its processes one environment."""

    def __init__(self, count: int, *, divides_gpus: bool) -> None:
        self.count, self.divides_gpus = count, divides_gpus
        self.started: list[Any] = []

    def finishing(self, calls: Iterable[Callable[[], Value]]) -> Iterator[Value]:
        release()
        idle, busy = list(self.started), dict[Future[Value], Any]()

        def finished() -> Iterator[Value]:
            done = wait(busy, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda each: each.exception() is not None):
                idle.append(busy.pop(future))
                yield future.result()

        try:
            for call in calls:
                if len(busy) == self.count:
                    yield from finished()
                worker = idle.pop() if idle else self._start()
                busy[worker.submit(call)] = worker
            while busy:
                yield from finished()
        except BrokenExecutor as error:
            remedy = "It may have run out of memory. Finished work is kept: run again, with fewer --workers."
            raise InputError("A worker process died.", remedy) from error

    def close(self) -> None:
        for worker in self.started:
            worker.shutdown(kill_workers=True)

    def _start(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        settings = thread_settings(self.count)
        if self.divides_gpus and len(gpus := _visible_gpus()) > 1:
            settings["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[len(self.started) % len(gpus) :: self.count])
        self.started.append(
            ProcessPoolExecutor(1, initializer=_end_with, initargs=(os.getpid(),), env=settings)
        )
        return self.started[-1]


def _visible_gpus() -> list[str]:
    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return named.split(",")
    torch = sys.modules.get("torch")
    return list(map(str, range(torch.cuda.device_count()))) if torch else []


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so each one watches for being orphaned."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()

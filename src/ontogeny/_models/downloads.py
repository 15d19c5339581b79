"""Files from the Hugging Face hub. A suite passes through a shelf that holds two revisions at a time."""

import atexit
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from filelock import FileLock, Timeout
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils.tqdm import tqdm as hub_progress

from ontogeny._errors import describe
from ontogeny._models.run import UnreadableError

Value = TypeVar("Value")

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken", "*.py", "*.jinja", "README.md"]
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin", "adapter_model.safetensors", "adapter_model.bin")
"""In order of preference."""
ON_DISK = 3
"""A suite's first revision, which every run of the command looks at, the one being scored, and the next."""

_TRIES, _LONGEST_WAIT = 4, 600


@dataclass(frozen=True)
class Revision:
    """Calling it gives the folder, downloaded if need be."""

    name: str
    commit: str
    stays: bool
    """Whether it belongs in the hub's own cache, from which nothing is deleted."""
    offline: bool = False

    def __call__(self) -> Path:
        if self.stays or self.offline:
            return download(self.name, self.commit, local_files_only=self.offline)
        return _shelf().take(self)

    def fetch_ahead(self) -> None:
        if not (self.stays or self.offline):
            _shelf().order(self)


class _Shelf:
    """One for each process. Its lock tells a later process that the folder is not left over from a kill."""

    def __init__(self, home: Path) -> None:
        for lock in home.glob("*.lock"):
            with suppress(Timeout), FileLock(lock, timeout=0):
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                lock.unlink(missing_ok=True)
        self.folder, self.held = home / uuid.uuid4().hex, dict[Revision, AsyncResult[Path]]()
        self.lock, self.guard = FileLock(self.folder.with_suffix(".lock")), threading.RLock()
        self.lock.acquire()
        self.downloader = ThreadPool(1)  # Unlike an executor's, its thread does not hold up an interrupt.
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        atexit.register(self.downloader.close)

    def order(self, revision: Revision) -> AsyncResult[Path]:
        """What was ordered longest ago makes room."""
        with self.guard:
            if (held := self.held.pop(revision, None)) is None:
                while len(self.held) >= ON_DISK - 1:
                    del self.held[oldest := next(iter(self.held))]
                    self.downloader.apply_async(shutil.rmtree, (self.folder / oldest.commit, True))
                place = {"local_dir": self.folder / revision.commit}
                held = self.downloader.apply_async(download, (revision.name, revision.commit), place)
            self.held[revision] = held
            return held

    def take(self, revision: Revision) -> Path:
        return (self.held.get(revision) or self.order(revision)).get()


@cache
def _shelf() -> _Shelf:
    return _Shelf(hub.cached_assets_path("ontogeny", subfolder="shelves"))


def download(name: str, revision: str, **options: Any) -> Path:
    try:
        for weights in WEIGHTS:
            if any((folder := snapshot(name, revision, [*SMALL_FILES, weights], **options)).glob(weights)):
                break
    except Exception as error:  # The client's errors share no base class.
        absent = "it is not in the hub's cache, and the hub cannot be reached"
        raise UnreadableError(absent if options.get("local_files_only") else why(error)) from error
    return folder


class _NoBar(hub_progress):
    def __init__(self, *args: object, **options: object) -> None:
        super().__init__(*args, **{**options, "disable": True})


def snapshot(name: str, revision: str, patterns: list[str], **options: Any) -> Path:
    options |= {"allow_patterns": patterns, "ignore_patterns": ["*/*"], "tqdm_class": _NoBar}
    return Path(patiently(partial(hub.snapshot_download, name, revision=revision, **options)))


def patiently(call: Callable[[], Value]) -> Value:
    """Waits as long as a busy hub asks, and takes up a download that broke off. A refusal is final."""
    for attempt in range(1, _TRIES):
        try:
            return call()
        except Exception as error:
            if (seconds := _wait_after(error, attempt)) is None or seconds > _LONGEST_WAIT:
                raise
            time.sleep(seconds)
    return call()


def _wait_after(error: BaseException, attempt: int) -> float | None:
    causes = _causes(error)
    if (response := _response(error)) is None:
        is_unreachable = any(isinstance(each, OfflineModeIsEnabled | FileNotFoundError) for each in causes)
        return None if is_unreachable or "Connect" in type(error).__name__ else 0
    if response.status_code != 429 and response.status_code < 500:
        return None
    asked = f"t={response.headers.get('Retry-After')} {response.headers.get('RateLimit')}"
    return float(found[1]) if (found := re.search(r"\bt=(\d+)", asked)) else 2.0**attempt


def why(error: BaseException) -> str:
    if (response := _response(error)) is None:
        return f"it could not be fetched from the hub, {describe(error)}"
    verbs = {401: "does not know it or wants a login", 403: "refused it", 404: "does not have it"}
    verb = (verbs | {429: "is limiting requests"}).get(response.status_code, "failed")
    return f"the hub {verb}, HTTP {response.status_code}"


def _response(error: BaseException) -> Any:
    """The client reports a refusal as a connection error; the answer that it got is among the causes."""
    return next((each.response for each in _causes(error) if isinstance(each, HfHubHTTPError)), None)


def _causes(error: BaseException | None) -> list[BaseException]:
    return [] if error is None else [error, *_causes(error.__cause__)]

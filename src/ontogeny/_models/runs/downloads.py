"""Files from the Hugging Face hub. A suite passes through a shelf that holds two revisions at a time."""

import atexit
import shutil
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from filelock import FileLock, Timeout
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import tqdm as hub_progress

from ontogeny._errors import describe
from ontogeny._models.run import UnreadableError

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.tiktoken", "*.py", "*.jinja", "README.md"]
WEIGHTS = ("model*.safetensors", "pytorch_model*.bin", "adapter_model.safetensors", "adapter_model.bin")
"""In order of preference."""
ON_DISK = 3
"""A suite's first revision, which every run of the command looks at, the one being scored, and the next."""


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
    return Path(hub.snapshot_download(name, revision=revision, **options))


def why(error: BaseException) -> str:
    if (response := _response(error)) is None:
        return f"it could not be fetched from the hub, {describe(error)}"
    verbs = {401: "does not know it or wants a login", 403: "refused it", 404: "does not have it"}
    verb = (verbs | {429: "is limiting requests"}).get(response.status_code, "failed")
    return f"the hub {verb}, HTTP {response.status_code}"


def _response(error: BaseException | None) -> Any:
    """The hub's HTTP response, if it gave one. The client may wrap a refusal in a connection error."""
    if isinstance(error, HfHubHTTPError):
        return error.response
    return None if error is None else _response(error.__cause__)

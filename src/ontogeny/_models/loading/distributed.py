"""Folders of torch.distributed.checkpoint. Its own reader would run whatever their pickles hold."""

import io
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ontogeny._models.runs.names import is_set_aside

INDEX_FILE = ".metadata"

_IN_INDEX = {
    "torch.distributed.checkpoint.metadata": {
        "BytesStorageMetadata",
        "ChunkStorageMetadata",
        "Metadata",
        "MetadataIndex",
        "StorageMeta",
        "TensorProperties",
        "TensorStorageMetadata",
        "_MEM_FORMAT_ENCODING",
    },
    "torch.distributed.checkpoint.filesystem": {"_StorageInfo"},
    "torch.serialization": {"_get_layout"},
    "torch": {"Size", *(name for name, value in vars(torch).items() if isinstance(value, torch.dtype))},
    "pathlib": {"PosixPath"},
    "pathlib._local": {"PosixPath"},
}


class _IndexReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _IN_INDEX.get(module, ()):
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name} is not allowed")
        return super().find_class(module, name)


def distributed_files(folder: Path) -> list[Path]:
    """The index and then the shards, of the folder or of its one part such as `pytorch_model_fsdp_0`."""
    shards = sorted(folder.glob("*.distcp")) or sorted(folder.glob("pytorch_model*/*.distcp"))
    return [shards[0].with_name(INDEX_FILE), *shards] if len({shard.parent for shard in shards}) == 1 else []


def read_distributed(index: Path, *, allow_pickle: bool, scalars_only: bool = False) -> dict[Any, Any]:
    """The dictionary that was saved, with each tensor whole, and without the optimiser's state."""
    with index.open("rb") as handle:
        metadata = (pickle.Unpickler if allow_pickle else _IndexReader)(handle).load()
    values: dict[str, Any] = {}
    for item, place in metadata.storage_data.items():
        size = getattr(metadata.state_dict_metadata[item.fqn], "size", None)
        if (scalars_only and size) or any(map(_is_training_state, _keys(item.fqn, metadata)[:-1])):
            continue
        with index.with_name(place.relative_path).open("rb") as shard:
            shard.seek(place.offset)
            stored = io.BytesIO(shard.read(place.length))
        if size is None:
            with suppress(pickle.UnpicklingError):  # Such an object is no weight, so it can be left unread.
                values[item.fqn] = torch.load(stored, map_location="cpu", weights_only=not allow_pickle)
        else:
            piece = torch.load(stored, map_location="cpu", weights_only=True)
            if item.fqn not in values:
                values[item.fqn] = piece.new_zeros(size)
            region = tuple(
                slice(at, at + length) for at, length in zip(item.offset, piece.shape, strict=True)
            )
            values[item.fqn][region] = piece.detach()
    content: dict[Any, Any] = {}
    for name, value in values.items():
        *outer, last = _keys(name, metadata)
        holder = content
        for key in outer:
            holder = holder.setdefault(key, {})
        holder[last] = value
    return content


def _keys(name: str, metadata: Any) -> tuple[Any, ...]:
    """Saving flattens nested dictionaries, and notes the keys that led to each value."""
    return (metadata.planner_data or {}).get(name, (name,))


def _is_training_state(key: object) -> bool:
    return is_set_aside(str(key).removesuffix("s"))

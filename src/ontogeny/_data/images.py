"""Images: a folder for each class, and small pictures for the report."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ontogeny._errors import InputError, describe
from ontogeny._runtime.out_folder import without_own

_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_THUMBNAIL = (96, 96)


def class_folders(folder: Path) -> dict[str, list[Path]]:
    """The images under each folder that has any, in sorted order."""
    found = {}
    for child in sorted(folder.iterdir(), key=lambda child: child.name):
        if child.is_dir() and not child.name.startswith((".", "__MACOSX")):
            files = [
                file for file in without_own(child.rglob("*"), folder) if file.suffix.lower() in _SUFFIXES
            ]
            if files := sorted(file for file in files if not file.name.startswith(".")):
                found[child.name] = files
    return found


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether one example of this shape can be shown as a picture."""
    return (len(shape) == 2 and min(shape) >= 4) or (
        len(shape) == 3 and bool({shape[0], shape[2]} & {1, 3, 4})
    )


def as_image(source: str | np.ndarray) -> Image.Image:
    """From a file, or from bytes with the channels first or last."""
    if isinstance(source, np.ndarray):
        pixels = source if source.ndim == 2 or source.shape[2] in (1, 3, 4) else source.transpose(1, 2, 0)
        return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    try:
        with Image.open(source) as image:
            upright = ImageOps.exif_transpose(image)
            return upright.convert("L" if upright.mode in ("1", "L", "LA") else "RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"it cannot be read as an image ({describe(error)}).", "Remove or replace it.", source
        ) from error


def thumbnail(source: str | np.ndarray, span: tuple[np.ndarray, np.ndarray] | None = None) -> str:
    """Values that are not bytes are stretched over `span`, or over their own range."""
    if isinstance(source, np.ndarray) and source.dtype != np.uint8:
        source = source.astype(float)
        low, high = span or (source.min(), source.max())
        source = (255 * ((source - low) / np.maximum(high - low, 1e-12)).clip(0, 1)).round().astype(np.uint8)
    image, buffer = as_image(source), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()

"""The set-up: everything that turns a record of the data into a row that is scored."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One way of preparing the data. A task reads the fields that apply to it, and ignores the rest."""

    length: int | None = None
    """The most tokens in a row. None stands for as many as the model takes."""
    exif: bool = False
    """Whether a photo is rotated as its EXIF tag says."""
    image_mode: str | None = None
    """What --transform gets: "RGB", or "stored" for each file's own mode. None takes the first that works."""
    classes_by_name: bool = False
    """Whether a ClassLabel's names are looked up in `id2label`. Otherwise its codes number the outputs."""

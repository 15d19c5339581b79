"""The set-up: everything that turns a record of the data into a row that is scored."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One way of preparing the data. A task reads the fields that apply to it, and ignores the rest."""

    length: int | None = None
    """The most tokens in a row. None stands for as many as the model takes."""
    exif: bool = False
    """Whether a photo is rotated as its EXIF tag says."""

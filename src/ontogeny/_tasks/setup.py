"""The set-up: everything that turns a record of the data into a row that is scored."""

from dataclasses import dataclass, field
from typing import Any, Literal

Joining = Literal["plain", "space", "newline", "alpaca", "chat"]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One way of preparing the data. A task reads the fields that apply to it, and ignores the rest."""

    length: int | None = None
    """The most tokens in a row. None stands for as many as the model takes."""
    overflow: Literal["keep_start", "keep_end", "split"] | None = None
    """What happens to a longer record. By default plain text is split, and others keep their start."""
    packed: bool | None = None
    """Whether records are joined end to end and then cut into rows. By default only a few long texts are."""
    lines: bool = False
    """Whether each line of a text file is a record."""
    text_column: str | None = None
    """The fields to read, where the records offer several ways."""
    start_token: Literal["usual", "none", "extra", "each_record"] = "usual"
    """`usual` is what the tokenizer or its chat template puts before a row. `each_record` is for packing."""
    end_token: Literal["target", "input", "none"] = "target"
    """Whether the end token follows a text or a completion, and whether it is scored."""

    loss_on: Literal["completion", "all"] = "completion"
    assistant_only: bool = False
    """Whether, in a prompt and completion that are chats, only the assistant's turns may be targets."""
    joined: Joining | None = None
    """How the fields of a prompt and its answer become one text. By default it follows from their names."""
    turns_as_written: bool = False
    """Whether the chat template gets roles such as ShareGPT's `gpt`, and lists of parts, unchanged."""
    extra_fields: bool = True
    """Whether a record's `system` and `history`, and a turn's marks such as `weight: 0`, are honoured."""
    chat_template: str | None = field(default=None, repr=False)
    """The template of training, if it was not the tokenizer's."""
    mask_rate: float | None = None
    """The share of tokens that BERT's masking selects. None stands for one mask in eight, evenly spaced."""

    beta: float | None = None
    """The β of preference tuning."""
    centring: float = 0.0
    """The weight, in a reward model's loss, of the squared sum of a pair's rewards."""

    exif: bool = False
    """Whether a photo is rotated as its EXIF tag says."""
    image_mode: str | None = None
    """What --transform gets: "RGB", or "stored" for each file's own mode. None takes the first that works."""
    classes_by_name: bool = False
    """Whether a ClassLabel's names are looked up in `id2label`. Otherwise its codes number the outputs."""

    @property
    def changes(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(Setup, name)}

"""From a trainer's settings to the set-up that they imply."""

from contextlib import suppress
from dataclasses import replace

from ontogeny._data.records import first_record
from ontogeny._models.runs.training_files import TrainerArguments
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.setup import Setup

_SPLITTING = ("bfd_split", "bfd-requeue")


def sft_setup(arguments: TrainerArguments, inputs: Inputs) -> tuple[Setup, bool]:
    """How TRL's SFTTrainer prepares this data for evaluation, and whether it reads such data by itself.

    If it does not, the user's script formatted the records in a way that the settings do not show.
    """
    record = first_record(*inputs.given[0])
    packs = arguments.packing if arguments.eval_packing is None else arguments.eval_packing
    # The other strategies keep a row's records from seeing each other, so each is in effect its own row.
    wraps = bool(packs) and arguments.packing_strategy == "wrapped"
    splits = wraps or (packs and arguments.packing_strategy in _SPLITTING)
    keeps_end = not packs and arguments.truncation_mode == "keep_end"
    is_pair = {"prompt", "completion"} <= record.keys()
    on_completion = is_pair if arguments.completion_only_loss is None else arguments.completion_only_loss
    setup = Setup(
        length=arguments.max_length,
        overflow="split" if splits else "keep_end" if keeps_end else "keep_start",
        packed=wraps,
        start_token="each_record" if wraps else "usual",
        loss_on="all",
        turns_as_written=True,
        extra_fields=False,
        chat_template=arguments.chat_template,
    )
    if "input_ids" in record:
        has_mask = record.keys() & {"labels", "assistant_masks", *["completion_mask"] * on_completion}
        return replace(setup, text_column="input_ids", loss_on="completion" if has_mask else "all"), True
    if arguments.assistant_only_loss and not setup.chat_template:
        setup = replace(setup, chat_template=_training_template(inputs))
    if is_pair:
        setup = replace(setup, text_column="prompt,completion", assistant_only=arguments.assistant_only_loss)
        return replace(setup, loss_on="completion" if on_completion else "all"), True
    if chat := next((name for name in ("messages", "conversations") if name in record), None):
        return replace(
            setup, text_column=chat, loss_on="completion" if arguments.assistant_only_loss else "all"
        ), True
    if (text := arguments.dataset_text_field or "text") in record:
        return replace(setup, text_column=text), True
    # `datasets` makes a record of each line of a text file.
    return replace(setup, lines=not record, turns_as_written=False, extra_fields=True), False


def _training_template(inputs: Inputs) -> str | None:
    """For `assistant_only_loss`, TRL swaps each template that it knows for one that marks the answers."""
    with suppress(ImportError, TypeError, ValueError):
        from trl.chat_template_utils import get_training_chat_template

        return get_training_chat_template(inputs.tokenizer.backend)
    return None

"""`ontogeny.clone`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ontogeny._clones import saved as saving
from ontogeny._clones.checks import SAMPLES_SHOWN, Cloner
from ontogeny._clones.fitter import device_for_generators
from ontogeny._clones.sampling import Sampling
from ontogeny._commands.clone.schema import CloneAnswer, CloneOptions, CloneResult
from ontogeny._commands.clone.source import Source, fit_generator, read_data, reopen, task_of
from ontogeny._commands.output import Folder, cache_in, check_outside, delivered, open_cache, provenance_of
from ontogeny._commands.redaction.messages import redacting_errors
from ontogeny._commands.report import Report
from ontogeny._data.files.reading import name_of
from ontogeny._data.text.tokens import Data
from ontogeny._data.text.writers import Spelling
from ontogeny._errors import InputError
from ontogeny._runtime.atomic import make_folder
from ontogeny._runtime.device import choose_device
from ontogeny._runtime.jobs import using
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import as_input, taking_notes
from ontogeny._runtime.out_folder import (
    check_free,
    check_named,
    open_withheld,
    withhold,
    write_kept,
    write_named,
)
from ontogeny._runtime.progress import showing_progress, stage
from ontogeny._views.clones import mixing_notices

_DEFAULT_SEQUENCES = 1000
_MOST_TOKENS = 1 << 28
_GENERATOR = f"generator{saving.SUFFIX}"


class CloneReport(Report):
    """Beside the findings, it has the clones themselves."""

    def __init__(self, result: CloneResult, rows: np.ndarray, spelling: Spelling) -> None:
        super().__init__(result)
        self.samples: np.ndarray | list[str] = list(map(spelling.show, rows)) if spelling.is_text else rows
        """Strings for text and alignments, and an array of rows for token ids."""


@taking_notes
@redacting_errors
def clone(
    data: Data,
    *,
    order: int | None = None,
    task: str | None = None,
    generator: str | None = None,
    sequences: int | None = None,
    save: Folder | None = None,
    length: int | None = None,
    fit_tokens: int | None = None,
    sampler: str | None = None,
    sweeps: int | None = None,
    tokenizer: Any = None,
    text_column: str | None = None,
    trust_remote_code: bool = False,
    device: str | torch.device | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: Any = None,
    out: Folder | None = None,
    redact: bool = False,
    cache: Folder | None = None,
    progress: bool = True,
) -> CloneReport:
    """Make synthetic data that keeps the interactions of `data` up to `order`, and none above.

        report = ontogeny.clone("family.fasta", order=2, sequences=5000)
        report.samples[0], report.clone.floor

    Args:
        data: Text, token ids, an alignment, or the generator.safetensors of an earlier call.
        order: How many tokens may act together.
        task: "causal" or "masked": each token's context. By default causal, and masked for "squared".
        generator, fit_tokens: "chain", "squared" or "ngram", and its budget in tokens with repeats.
        sequences, length: How many rows to make, and of how many tokens.
        save: The file for the clones. By default, one inside `out`.
        sampler, sweeps: For masked clones, "gibbs" or "metropolis", and the sweeps of each chain.
        tokenizer, trust_remote_code: What cuts text into tokens, and whether its own code may run.
        text_column: The text's column or field.
        device: A torch device. By default CUDA if it is present, else the CPU.
        seed, out: One seed gives one report, which is saved in the folder `out` if that is given.
        redact: Keep the text, ids, labels, column values and images of your data out of the output. The
            clones and the generator then go to `.ontogeny_private` beside `out`.
        workers, cluster: Run jobs in this many processes, or on this Dask scheduler.
        cache: Where to keep finished work. By default, in `.ontogeny_cache` beside `out`.
        progress: Whether to show progress bars.

    Raises:
        InputError: For bad input, with its cause and remedy.
    """
    options = CloneOptions.among(locals())
    if redact:
        check_outside(out, cache=cache, save=save)
    chosen = device_for_generators(choose_device(device))
    name = name_of(data, "the data")
    if name.endswith(saving.SUFFIX):
        source = reopen(as_input(Path(name).expanduser()), options, chosen)
    else:
        source = read_data(data, name, options, tokenizer, chosen, cache_in(out, cache))
    home = out
    if redact and out is not None:
        withhold(Path(out).expanduser())
        home = open_withheld(Path(out).expanduser())
    target = _target(save, home, name, source)
    if (options.sequences or 0) * source.length > _MOST_TOKENS:
        raise InputError(f"The clones would have more than {_MOST_TOKENS:,} tokens.", "Lower --sequences.")
    store = open_cache(out, cache)
    with showing_progress(progress), using(workers, cluster, device):
        fitted = source.saved or fit_generator(source, options, chosen, store)
        if home is not None and source.saved is None:
            write_kept(Path(home).expanduser(), {_GENERATOR: saving.encode_generator(fitted)})
        rows, result = _sample(fitted, source, options, name)
    if target is not None:
        content = source.spelling.file_content(rows, target, options.text_column)
        if save is None:
            write_kept(target.parent, {target.name: content})
        else:
            write_named(target, content)
        result = result.model_copy(update={"saved_to": str(target)})
    return delivered(CloneReport(result, rows, source.spelling), out, redact=redact)


def _target(save: Folder | None, out: Folder | None, name: str, source: Source) -> Path | None:
    if save is None and out is None:
        return None
    target = Path(save if save is not None else Path(out or "", f"clones{source.suffix}")).expanduser()
    source.spelling.check_target(target, source.alphabet.vocabulary)
    if target.resolve() == Path(name).expanduser().resolve():
        raise InputError("the clones would overwrite their own data.", "Give --save another name.", target)
    make_folder(target.parent)
    if save is None:
        check_free(target.parent, [target.name])
    else:
        check_named(target)
    if out is not None and source.saved is None:
        check_free(Path(out).expanduser(), [_GENERATOR])
    return target


def _sample(
    fitted: saving.SavedGenerator, source: Source, options: CloneOptions, name: str
) -> tuple[np.ndarray, CloneResult]:
    generator, corpus, show = fitted.generator, source.corpus, source.spelling.show
    sampling = Sampling(options.sampler, options.sweeps)
    count = options.sequences or sampling.affordable_rows(generator) or _DEFAULT_SEQUENCES
    with stage(f"Sampling {count:,} rows", 1) as advance:
        cloner = Cloner(fitted.alphabet, sampling, options.seed, show, corpus)
        rows, checks = cloner.clone(generator, count, fitted.conditional_loss, advance)
    answer = CloneAnswer(
        status="answered",
        order=generator.order,
        generator=generator.design.kind,
        sequences=count,
        length=generator.length,
        floor=fitted.floor.value,
        floor_interval=fitted.floor.interval(),
        budget=fitted.budget,
        real_samples=() if corpus is None else tuple(map(show, corpus.held_out[:SAMPLES_SHOWN])),
        **dict(checks),
    )
    task = task_of(generator)
    digests = {} if corpus is None else {"fit_rows": key_of(corpus.fit)}
    resolved = {"task": task, "order": generator.order, "generator": answer.generator, "sequences": count}
    provenance = provenance_of(options, resolved, digests)
    warnings = (*source.notices, *mixing_notices("The clone", checks.mixing))
    return rows, CloneResult(
        command="clone", task=task, source=name, clone=answer, warnings=warnings, provenance=provenance
    )

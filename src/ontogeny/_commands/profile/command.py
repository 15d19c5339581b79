"""`ontogeny.profile`."""

from pathlib import Path

from ontogeny._commands.arguments import listed
from ontogeny._commands.keywords import command
from ontogeny._commands.output import delivered
from ontogeny._commands.profile.explaining import with_explain_arguments
from ontogeny._commands.profile.exporting import failing_unless_exported
from ontogeny._commands.profile.loading import find_runs
from ontogeny._commands.profile.options import ProfileOptions
from ontogeny._commands.profile.preparing import checks_of, prepare
from ontogeny._commands.profile.result import report_of
from ontogeny._commands.report import Report, show_so_far
from ontogeny._models.runs.hub import is_streamed
from ontogeny._profiler.estimate import announce, work_of
from ontogeny._runtime.jobs import using
from ontogeny._runtime.out_folder import PAGE
from ontogeny._runtime.progress import showing_progress


@command(ProfileOptions)
def profile(options: ProfileOptions) -> Report:
    """Diagnose a training run: what was learned, what went wrong, and which checkpoint to keep.

        report = ontogeny.profile("runs/gpt", train="train.txt", test="valid.txt")
        for finding in report.diagnosis:
            print(finding.severity, finding.message, finding.remedy)
        report.runs[0].keep.path  # the checkpoint to keep

    Data is a path, an array of token ids, a list of texts, a pair (x, y), a data frame or a data set. A
    function can be passed directly, or named as FILE.py:FUNCTION. `evals` and `probes` are dictionaries
    from names to data and to functions.
    """
    checks = checks_of(options)
    own = [*listed(options.run), *options.more_runs]
    out, redact, progress = options.out, options.redact, options.progress
    with showing_progress(progress), using(options.workers, options.cluster, options.device):
        runs = find_runs(own, options)
        profiler = prepare(options, runs, checks, len(own))

        def answer() -> Report:
            return with_explain_arguments(report_of(profiler, len(own), options), own, options)

        is_awaited = (progress or out is not None) and not any(map(is_streamed, runs))
        has_slow_part = profiler.put_off_slow_questions()
        announce(profiler, work_of(profiler))
        if has_slow_part and is_awaited and options.only is None:
            early = delivered(answer(), out, redact=redact)
            if progress:
                show_so_far(early, None if out is None else Path(out, PAGE))
        profiler.take_up_the_rest()
        report = answer()
    return delivered(failing_unless_exported(report) if profiler.export else report, out, redact=redact)

"""Start Snakemake on the bundled Snakefile, in this process and in the current folder."""

import io
import json
import logging
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stderr

from kpibook import bundled
from kpibook.config.settings import Settings, load_settings
from kpibook.errors import INTERRUPTED, UserError, describe_exit
from kpibook.model.workspace import require_working_folder
from kpibook.runner import outcome, warm
from kpibook.runner.catch_up import catch_up
from kpibook.runner.startup import trim_overhead

_LEAST_FREE_BYTES = 2**20


def choose_settings(**flags: object) -> tuple[dict[str, object], Settings]:
    """The flags that were given, as Snakemake's config, and the settings that follow from them."""
    require_working_folder()
    settings = load_settings(flags)
    return settings.export(*(key for key in flags if flags[key] is not None)), settings


def launch(
    config: Mapping[str, object],
    targets: Sequence[object] = (),
    arguments: Sequence[str] = (),
    force: Sequence[object] = (),
    counts_steps: bool = False,
) -> None:
    """Exit if Snakemake fails. It gives its own account only when the user passes it arguments.

    Without arguments, a caller that seals dates ends with `outcome.conclude`, which tells of gaps.
    """
    warm.start()  # It imports on one core while Snakemake does on another.
    trim_overhead()
    os.environ.pop("SNAKEMAKE_PROFILE", None)  # It is for the user's other workflows.
    from snakemake.cli import args_to_api, parse_args
    from snakemake.logging import logger
    from snakemake.utils import available_cpu_count

    if shutil.disk_usage(".").free < _LEAST_FREE_BYTES:  # Snakemake could not even log it.
        raise UserError("No space left on device. Free some, and run again.")
    options = [*map(str, targets), "--snakefile", str(bundled.SNAKEFILE), "--cores", "all"]
    options += ["--workflow-profile", str(bundled.PROFILES / "default")]
    options += ["--forcerun", *map(str, force)] if force else []
    # Jobs often wait, for a server or for their kernel, so they get one slot more than the cores.
    cores = available_cpu_count()
    usual = ["--quiet", "all", f"--cores={cores + 1}", f"--max-threads={cores}"]
    with nullcontext() if arguments else redirect_stderr(io.StringIO()):  # It names its profile.
        parser, parsed = parse_args([*options, *(arguments or usual)])
    given = [f"{key}={json.dumps(value)}" for key, value in config.items()]
    parsed.config = [*given, *(parsed.config or ())]
    errors: list[tuple[str, int | None]] = []

    def note(record: logging.LogRecord) -> bool:
        """Keep each error with its job's exit status, and tell of each tenth of the way."""
        if counts_steps and not arguments and getattr(record, "event", None) == "progress":
            done, total = vars(record)["done"], vars(record)["total"]
            if 10 * done // total > 10 * (done - 1) // total:
                print(f"{done} of {total} steps done", file=sys.stderr, flush=True)
        if record.levelno >= logging.ERROR:
            cause = getattr(sys.exception(), "__context__", None)
            errors.append((record.getMessage(), getattr(cause, "returncode", None)))
        return True

    logger.addFilter(note)
    # Taken before the DAG is built, so that a run that has waited finds its work done.
    settings = None if arguments else load_settings(config)
    with settings.workspace.lock() if settings else nullcontext():
        if settings:
            outcome.LEFT_TO_COMMAND.set()
            catch_up(settings)  # Else the Snakefile does, unless it is a dry run.
        try:
            succeeded = args_to_api(parsed, parser)
        finally:
            logger.removeFilter(note)
            outcome.LEFT_TO_COMMAND.clear()
    if succeeded:
        return
    statuses = {status for _, status in errors if status is not None}
    if arguments or statuses & {1, INTERRUPTED}:  # Snakemake, or the job, has said why.
        sys.exit(1)
    if statuses:
        ending = describe_exit(min(statuses))
        raise UserError(f"A job {ending}. Run again. If memory is short, add --cores 1.")
    raise UserError("\n".join(text for text, _ in errors))

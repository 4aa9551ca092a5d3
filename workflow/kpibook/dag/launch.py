"""Start Snakemake on the bundled Snakefile, in this process and in the current folder."""

import io
import logging
import re
import shutil
from collections.abc import Sequence
from contextlib import redirect_stderr

from kpibook import bundled
from kpibook.dag.startup import trim_overhead
from kpibook.errors import UserError
from kpibook.stages.request import Request

_ALREADY_SAID = re.compile(
    r"exit status (1|130)\.|SIGINT|^Error in rule|one job did not|because a job"
)
_LEAST_FREE_BYTES = 2**20


def launch(request: Request, arguments: Sequence[str] = (), target: str = "all") -> Request:
    """Exit if Snakemake fails. Else give the request as the plan resolved it.

    Snakemake gives its own account of the run only when the user passes it arguments.
    """
    trim_overhead()
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception
    from snakemake.logging import logger

    if shutil.disk_usage(".").free < _LEAST_FREE_BYTES:  # Snakemake could not even log it.
        raise UserError("No space left on device. Free some, and run again.")
    request.send()
    options = ["--snakefile", str(bundled.SNAKEFILE), "--cores", "all"]
    options += ["--workflow-profile", str(bundled.PROFILES / "default")]
    try:
        if arguments:
            parser, parsed = parse_args([*options, *arguments])
        else:
            logger.addFilter(_is_news)
            with redirect_stderr(io.StringIO()):  # It would only say which profile it uses.
                parser, parsed = parse_args([target, *options])
        succeeded = args_to_api(parsed, parser)
    except Exception as error:
        print_exception(error)
        succeeded = False
    if not succeeded:
        raise SystemExit(1)
    return Request.receive()


def _is_news(record: logging.LogRecord) -> bool:
    """A job that exits with 1 has given its one message. Any other error is Snakemake's to tell."""
    return record.levelno >= logging.ERROR and not _ALREADY_SAID.search(record.getMessage())

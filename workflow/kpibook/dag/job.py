"""What every rule runs: `python -m kpibook.dag.job STEP REPORT ...`."""

import argparse
import sys
import time
from pathlib import Path

from kpibook.dag import stamps
from kpibook.dag.kernel import start_kernel
from kpibook.dag.stamps import CAPTURES, stamp_path
from kpibook.dag.startup import trim_overhead
from kpibook.errors import UserError, count, plain_errors
from kpibook.evidence.manifest import Manifest
from kpibook.evidence.redact import make_redactor
from kpibook.files import write_atomic
from kpibook.locks import hold_lock
from kpibook.progress import log, log_to
from kpibook.stages.request import Request
from kpibook.stages.stage import Stage


def _execute(step: str, stage: Stage, template: Path, threads: int) -> Path:
    """Leave the notebook and its page, and then raise if it failed."""
    target, redact = stage.output / "notebooks" / f"{step}.ipynb", make_redactor(stage.settings)
    with start_kernel() as kernel:
        # These take a second to import, which the kernel needs too.
        trim_overhead()
        from kpibook.dag.execute import choose_parameters, execute
        from kpibook.dag.pages import write_pages

        parameters = choose_parameters(template, _offer(step, stage, threads))
        notebook, failure = execute(kernel, template, target, parameters, redact)
    write_pages(step, stage, notebook, succeeded=failure is None)
    if failure:
        log_to(stage.output)
        log.error("%s: %s", step, redact(failure))
        raise UserError(failure)
    return target


def run_notebook(step: str, stage: Stage, template: Path, threads: int) -> None:
    """Execute a stage's notebook, do what must follow it, then stamp it."""
    published = stage.settings.results_dir / "published"
    manifest, source = Manifest.read(published), CAPTURES.get(step)
    # Taken first, so that a file edited while the job runs makes it stale.
    fingerprint = stamps.fingerprint_stage(stage, step, manifest)
    before = stage.capture(source) if source else None
    target = _execute(step, stage, template, threads)
    if source and (capture := stage.capture(source)):
        if capture != before:
            write_atomic(capture.folder / f"attempt-{capture.attempts}.ipynb", target.read_bytes())
        fingerprint = stamps.fingerprint_stage(stage, step, manifest)
    if step == "evidence":
        from kpibook.evidence.packet import gather_packet
        from kpibook.evidence.seal import seal

        files = gather_packet(stage.folder, stage.settings)
        seal(published, files, basis=stamps.period_basis(stage, manifest))
    if step != "crawl_baseline":
        write_atomic(stamp_path(stage.output, step), fingerprint.encode())


def _offer(step: str, stage: Stage, threads: int) -> dict[str, object]:
    settings = stage.settings.model_dump(mode="json")
    if step == "crawl_baseline":  # A report's window is not the baseline's.
        own = stage.request.config if stage.request.goal == "baseline" else {}
        settings |= {key: settings[key] if key in own else None for key in ("start", "end")}
    keys = ("start", "end", "refresh", "decompose", "allow_incomplete", "accept_removals")
    return {"report": stage.name, **{key: settings[key] for key in keys}, "threads": threads}


def run_series(request: Request) -> str:
    from kpibook.stages.series import write_series

    written = write_series(request.settings, request.selection, request.dates, request.force)
    stamp = stamp_path(request.settings.results_dir, "series")
    write_atomic(stamp, stamps.fingerprint_series(request).encode())
    return f"series: {count(written, 'file')} written"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("step")
    parser.add_argument("report", nargs="?")
    parser.add_argument("template", nargs="?", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    arguments, started = parser.parse_args(), time.monotonic()
    with plain_errors():
        request, step = Request.receive(), arguments.step
        # A job can outlive a Snakemake that was killed, so the next run's job waits for it.
        with hold_lock(request.settings.results_dir, f"{step}-{arguments.report}"):
            if step == "series":
                done = run_series(request)
            else:
                run_notebook(
                    step, Stage(arguments.report, request), arguments.template, arguments.threads
                )
                done = f"{arguments.report} {step}"
    print(f"{done} ({time.monotonic() - started:.1f} s)", file=sys.stderr)


if __name__ == "__main__":
    main()

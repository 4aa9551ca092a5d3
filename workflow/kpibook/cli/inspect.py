"""Commands that ask why."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from kpibook.cli.common import PASS_ON, new_app

app = new_app()
Name = Annotated[
    str, typer.Argument(metavar="REFDES", help="A refDes, or a part that fits only one.")
]
Which = Annotated[
    str | None, typer.Option("--date", help="A report's date, a period, or NAME/REVISION.")
]


@app.command()
def explain(
    refdes: Name,
    week: Annotated[str, typer.Argument(help="A label, or any other day of the week.")],
    date: Which = None,
) -> None:
    """Say why an instrument has its scores in a week, from the newest report that holds it."""
    from kpibook.api import open_report

    print(open_report(date, week).instrument(refdes).explain(week))


@app.command()
def diff(
    a: Annotated[
        str, typer.Argument(help="A date, a period, NAME/REVISION, or a report's folder.")
    ],
    b: str,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print every changed cell, as changes.csv.")
    ] = False,
) -> None:
    """Say what changed from A to B, and why."""
    from kpibook.api import open_report
    from kpibook.audit.changes import compare, describe_changes
    from kpibook.evidence.history import is_recalculation
    from kpibook.tables import CHANGES

    before, after = open_report(a), open_report(b)
    sides = before.cells, after.cells, is_recalculation(before.folder, after.folder)
    if as_csv:
        sys.stdout.buffer.write(CHANGES.encode(compare(*sides)))
        return
    for word, report in (("From", before.document), ("To  ", after.document)):
        print(f"{word} {report.name}, revision {report.revision}", *report.marks, sep=". ")
    print(describe_changes(*sides))


@app.command(context_settings=PASS_ON)
def investigate(
    context: typer.Context,
    refdes: Name,
    date: Which = None,
    lab: Annotated[bool, typer.Option(help="Open JupyterLab, or only write the notebook.")] = True,
) -> None:
    """Open JupyterLab on a notebook about one instrument. Further arguments go to JupyterLab."""
    from kpibook.api import open_report
    from kpibook.bundled import NOTEBOOKS
    from kpibook.config.settings import load_settings
    from kpibook.dag.kernel import start_kernel
    from kpibook.dag.startup import trim_overhead
    from kpibook.errors import UserError
    from kpibook.evidence.redact import make_redactor

    trim_overhead()
    from kpibook.dag.execute import execute

    report = open_report(date)
    instrument, document = report.instrument(refdes), report.document
    if document.origin == "reports":
        raise UserError("A period has no receipts of its own. Give the date of one of its reports.")
    path = Path("investigations") / f"{instrument.refdes}-{document.name}.ipynb"
    if path.exists():
        print(f"{path} exists, and is opened as you left it. Delete it to start afresh.")
    else:
        parameters = {"report": date or document.name, "refdes": instrument.refdes}
        template, redact = NOTEBOOKS / "investigate.ipynb", make_redactor(load_settings())
        with start_kernel() as kernel:
            _, failure = execute(kernel, template, path, parameters, redact)
        if failure:
            raise UserError(failure)
        print(f"Wrote {path}")
    if lab:
        sys.stdout.flush()
        os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", str(path), *context.args])

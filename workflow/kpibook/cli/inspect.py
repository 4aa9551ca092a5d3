"""Commands that ask why."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from kpibook.cli.common import PASS_ON, new_app
from kpibook.errors import UserError, printable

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
    files: Annotated[bool, typer.Option("--files", help="List that week's files too.")] = False,
) -> None:
    """Say why an instrument has its scores in a week, from the newest report that holds it."""
    from kpibook.api import open_report
    from kpibook.audit.explain import describe_files

    instrument = open_report(date, week).instrument(refdes)
    print(printable(instrument.explain(week)))
    if files:
        print(printable(f"\n{describe_files(instrument.files(week))}"))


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
    from kpibook.model.tables import CHANGES
    from kpibook.packets.history import is_recalculation

    before, after = open_report(a), open_report(b)
    sides = before.cells, after.cells, is_recalculation(before, after)
    if as_csv:
        sys.stdout.buffer.write(CHANGES.encode(compare(*sides)))
        return
    for word, report in (("From", before.document), ("To  ", after.document)):
        print(f"{word} {report.name}, revision {report.revision}", *report.marks, sep=". ")
    print(printable(describe_changes(*sides)))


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
    from kpibook.files import write_atomic
    from kpibook.model.settings import load_settings
    from kpibook.packets.redact import make_redactor
    from kpibook.runner.execute import encode_notebook, execute

    report = open_report(date)
    instrument, document = report.instrument(refdes), report.document
    if document.origin == "reports":
        raise UserError("A period has no receipts of its own. Give the date of one of its reports.")
    path = Path("investigations") / f"{instrument.refdes}-{document.name}.ipynb"
    if path.exists():
        print(f"{path} exists, and is opened as you left it. Delete it to start afresh.")
    else:
        parameters = {"report": date or document.name, "refdes": instrument.refdes}
        with tempfile.TemporaryDirectory() as temporary:
            notebook, failure = execute(
                NOTEBOOKS / "investigate.ipynb", parameters, Path(temporary)
            )
        write_atomic(path, encode_notebook(notebook, make_redactor(load_settings())))
        if failure:
            raise UserError(failure)
        print(f"Wrote {path}")
    if lab:
        sys.stdout.flush()
        os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", str(path), *context.args])

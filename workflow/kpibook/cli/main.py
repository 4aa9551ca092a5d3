"""`kpibook`."""

from typing import Annotated

from typer import Context, Exit, Option

from kpibook import __version__
from kpibook.cli import build, funder, inspect, packets, update
from kpibook.cli.common import new_app
from kpibook.errors import plain_errors

app = new_app()
for group in (build, update, inspect, funder, packets):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True)
def top(
    context: Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Weekly data KPIs for the OOI Regional Cabled Array. Commands act on the current folder."""
    if version or context.invoked_subcommand is None:
        print(f"kpibook {__version__}" if version else context.get_help())
        raise Exit


def main() -> None:
    with plain_errors():
        app()

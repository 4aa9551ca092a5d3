"""Commands about packets and revisions."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from kpibook.cli.common import new_app, working_settings
from kpibook.errors import UserError
from kpibook.model.settings import Settings, load_settings, read_day

app = new_app()
Packet = Annotated[Path, typer.Argument(help="A packet's folder or ZIP.")]


def refresh_front_door(settings: Settings) -> None:
    from kpibook.stages.series import write_series

    if settings.workspace.read_manifest().reports:
        write_series(settings)


@app.command()
def verify(packet: Packet) -> None:
    """Check a packet's checksums, and compute its tables again. Works anywhere, offline."""
    from kpibook.packets.verify import verify_packet

    try:
        verdict = verify_packet(packet)
    except UserError as error:
        raise UserError(f"NOT VERIFIED. {error}") from None
    state = "Verified" if verdict.replayed else "Intact, but not replayed"
    print(f"{state}: {verdict.name}, revision {verdict.revision}", *verdict.notes, sep="\n  ")


@app.command()
def restore(
    packet: Packet, folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()
) -> None:
    """Rebuild a working folder from a packet. Nothing that exists is replaced."""
    from kpibook.ops.restore import restore_packet

    verdict = restore_packet(packet, folder)
    print(f"Restored {verdict.name}, revision {verdict.revision}, in {folder.resolve()}")
    if not verdict.replayed:
        print(verdict.notes[-1])


@app.command("import")
def import_(
    path: Annotated[
        Path, typer.Argument(help="The earlier tool's folder, with config/ and reports/.")
    ],
    own_monday: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATE/FILE",
            help="A weekly table that labels weeks by their own Monday. Repeatable.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Leave later reports out.")
    ] = None,
) -> None:
    """Take over the earlier tool's config, and seal its reports as they were published."""
    from kpibook.ops.importer import import_checkout

    settings = load_settings()
    for line in import_checkout(
        path, settings, own_monday or [], read_day(until) if until else date.max
    ):
        print(line, flush=True)
    refresh_front_door(settings)


@app.command()
def sent(
    name: Annotated[
        str, typer.Argument(help="A period or date for its current revision, or NAME/REVISION.")
    ],
) -> None:
    """Mark a revision as sent to the funder. Later ones then show how they restate it."""
    from kpibook.packets.history import History
    from kpibook.packets.seal import mark_sent

    settings = working_settings()
    sealed = History(settings.workspace).resolve(name)
    mark_sent(settings.workspace.published, sealed.name, sealed.listed.revision)
    refresh_front_door(settings)
    print(f"{sealed} is marked as sent.")

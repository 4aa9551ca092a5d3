"""Commands about packets and revisions."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from kpibook.cli.common import new_app, working_settings
from kpibook.config.settings import Settings, load_settings, read_day
from kpibook.errors import UserError, count, printable
from kpibook.files import write_atomic
from kpibook.model.tables import human_size
from kpibook.record.manifest import Manifest
from kpibook.runner.inputs import Inputs

SCORES_DIFFERENTLY = 3

app = new_app()
PacketPath = Annotated[Path, typer.Argument(help="A packet's folder or ZIP, or a bundle.")]


def refresh_front_door(settings: Settings) -> None:
    from kpibook.runner.site import write_site

    if Manifest.read(settings.workspace.published).reports:
        write_site(Inputs.of("", settings))


def _account(opening: str, lines: Sequence[str]) -> str:
    """Only the opening starts at the margin, whatever a packet has put in the rest."""
    return printable("\n".join([opening, *lines]).replace("\n", "\n  "))


def _refuse(opening: str, error: UserError) -> UserError:
    return UserError(_account(f"{opening} {error}".replace("\n  ", "\n"), []))


@app.command()
def verify(
    packet: PacketPath,
    manifest: Annotated[
        str | None,
        typer.Option(metavar="FILE|URL", help="A manifest.json that you trust, to hold it to."),
    ] = None,
) -> None:
    """Compute a packet's tables again, and check the headline on its page, note and workbook.

    Exits with 0 if all is so, with 1 if not, and with 3 if the packet is of an earlier calculation
    version and today's rules give other cells.
    """
    from kpibook.record.verify import fetch_manifest, verify_packet
    from kpibook.record.zips import open_packet

    try:
        trusted = None if manifest is None else fetch_manifest(manifest)
        with open_packet(packet) as opened:
            verdict = verify_packet(opened, trusted)
    except UserError as error:
        raise _refuse("NOT VERIFIED.", error) from None
    if verdict.differences:
        lines = [
            *verdict.notes,
            f"Today's rules do not give what kpibook {verdict.release} sealed. Either the rules "
            "have changed, as the changelog says, or the packet has: that release's `verify` can "
            "tell.",
            *(f"  {line}" for line in verdict.differences),
        ]
        print(_account(f"SCORES DIFFERENTLY TODAY: {verdict}", lines))
        raise typer.Exit(SCORES_DIFFERENTLY)
    report = verdict.report
    figures = f"{report.figures}, in the weeks labelled {report.weeks[0]} to {report.weeks[-1]}."
    marks = (f"{mark}." for mark in report.marks)
    print(_account(f"Verified: {verdict}", [figures, *marks, *verdict.notes]))


@app.command()
def bundle(
    period: Annotated[str, typer.Argument(help="A period, or NAME/REVISION.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: NAME-REVISION-bundle.zip.")
    ] = None,
) -> None:
    """Make one ZIP with a period's packet and each packet that it rests on."""
    from kpibook.record.history import History
    from kpibook.runner.packing import encode_bundle, name_bundle

    history = History(working_settings().workspace)
    sealed = history.resolve(period)
    data, name = encode_bundle(history, sealed), f"{name_bundle(sealed)}.zip"
    path = out / name if out and out.is_dir() else out or Path(name)
    if path.exists() and path.read_bytes() != data:
        raise UserError(f"{path} is in the way. Delete it, or choose another name with --out.")
    write_atomic(path, data)
    reports = count(len(sealed.list_cited()), "report")
    print(f"Wrote {path}: {sealed} and {reports}, {human_size(len(data))}.")


@app.command()
def restore(
    packet: PacketPath, folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()
) -> None:
    """Rebuild a working folder from a packet or a bundle. Nothing that exists is replaced."""
    from kpibook.extras.backup.restore import restore_packet

    try:
        verdict = restore_packet(packet, folder)
    except UserError as error:
        raise _refuse("NOT RESTORED.", error) from None
    lines = []
    if verdict.differences:
        lines.append("Today's rules score it differently. `kpibook verify` lists the cells.")
    if verdict.report.origin == "reports" and not verdict.is_followed:
        lines.append("Its reports are not with it, so its cells are unchecked. Ask for its bundle.")
    print(_account(f"Restored {verdict}, in {folder.resolve()}", lines))


@app.command("import")
def import_(
    path: Annotated[
        Path, typer.Argument(help="The earlier tool's folder, with config/ and reports/.")
    ],
    own_monday: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATE/FILE",
            help="A table labelled by its weeks' own Mondays, if no overlap shows it. Repeatable.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Leave later reports out.")
    ] = None,
) -> None:
    """Take over the earlier tool's config and reports, with the meaning that they had there."""
    from kpibook.extras.migrate.importer import import_checkout

    settings = load_settings()
    for line in import_checkout(
        path, settings, own_monday or [], read_day(until) if until else date.max
    ):
        print(printable(line), flush=True)
    refresh_front_door(settings)
    print("Next, record each quarter that the funder has: kpibook sent QUARTER --workbook FILE")

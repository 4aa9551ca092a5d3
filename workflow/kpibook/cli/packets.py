"""Commands that check, keep and publish what is sealed."""

import json
import os
import socket
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from kpibook.cli.common import list_marks, new_app, refresh_front_door, say, working_settings
from kpibook.config.settings import Destination, load_settings, read_day
from kpibook.errors import UserError, count, printable
from kpibook.files import write_atomic
from kpibook.model.tables import human_size
from kpibook.runner.catch_up import catch_up

SCORES_DIFFERENTLY = 3

app = new_app()
PacketPath = Annotated[Path, Argument(help="A packet's folder or ZIP, or a bundle.")]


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
        Option(metavar="FILE|URL", help="A manifest.json that you trust, to hold it to."),
    ] = None,
) -> None:
    """Compute a packet's tables again, and check the headline on its page, note and workbook.

    Exits with 0 if all is so, with 1 if not, and with 3 if the packet is of an earlier calculation
    version and today's rules give other cells.
    """
    from kpibook.record.verify import fetch_manifest, verify_packet
    from kpibook.record.zips import open_packet
    from kpibook.scoring.means import describe_ranges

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
        raise Exit(SCORES_DIFFERENTLY)
    report = verdict.report
    figures = f"{report.figures}, in the weeks labelled {report.weeks[0]} to {report.weeks[-1]}."
    lines = [figures, *map(str.strip, describe_ranges(verdict.cells)), *list_marks(report.marks)]
    print(_account(f"Verified: {verdict}", [*lines, *verdict.notes]))


@app.command()
def bundle(
    period: Annotated[str, Argument(help="A period, or NAME/REVISION.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Default: NAME-REVISION-bundle.zip.")
    ] = None,
) -> None:
    """Make one ZIP with a period's packet and each packet that it rests on."""
    from kpibook.model.workspace import name_bundle
    from kpibook.record.history import History
    from kpibook.runner.packing import encode_bundle

    history = History(working_settings().workspace)
    sealed = history.resolve(period)
    data, name = encode_bundle(history, sealed), f"{name_bundle(sealed.name, sealed.revision)}.zip"
    path = out / name if out and out.is_dir() else out or Path(name)
    if path.exists() and path.read_bytes() != data:
        raise UserError(f"{path} is in the way. Delete it, or choose another name with --out.")
    write_atomic(path, data)
    reports = count(len(sealed.list_cited()), "report")
    print(f"Wrote {path}: {sealed} and {reports}, {human_size(len(data))}.")


@app.command()
def restore(
    packet: PacketPath, folder: Annotated[Path, Argument(metavar="[DIR]")] = Path()
) -> None:
    """Rebuild a working folder from a packet or a bundle. Nothing that exists is replaced."""
    from kpibook.extras.backup.restore import restore_packet

    try:
        verdict = restore_packet(packet, folder)
    except UserError as error:
        raise _refuse("NOT RESTORED.", error) from None
    lines = []
    if verdict.differences:
        lines.append("Today's rules score it differently. `kpibook verify` lists the scores.")
    if verdict.report.origin == "reports" and not verdict.is_followed:
        lines.append(
            "Its reports are not with it, so its scores are unchecked. Ask for its bundle."
        )
    print(_account(f"Restored {verdict}, in {folder.resolve()}", lines))


@app.command("import")
def import_(
    path: Annotated[Path, Argument(help="The earlier tool's folder, with config/ and reports/.")],
    own_monday: Annotated[
        list[str] | None,
        Option(
            metavar="DATE/FILE",
            help="A table labelled by its weeks' own Mondays, if no overlap shows it. Repeatable.",
        ),
    ] = None,
    until: Annotated[str | None, Option(metavar="DATE", help="Leave later reports out.")] = None,
) -> None:
    """Take over the earlier tool's config and reports, with the meaning that they had there."""
    from kpibook.extras.migrate.importer import import_checkout

    settings, last_day = load_settings(), read_day(until) if until else date.max
    catch_up(settings)
    for line in import_checkout(path, settings, own_monday or [], last_day):
        say(line)
    refresh_front_door(settings)
    print("Next, record each quarter that the funder has: kpibook sent QUARTER --workbook FILE")


@app.command()
def publish(
    folder: Annotated[
        str | None, Argument(metavar="[DIR]", help="Default: the `publish` setting.")
    ] = None,
    recheck: Annotated[bool, Option("--recheck", help="Compare what is there too.")] = False,
) -> None:
    """Copy sealed revisions, series and pages to a folder or bucket, as a static site."""
    from kpibook.extras.serve.publish import publish_site

    settings = working_settings()
    if folder and "://" in folder:
        raise UserError("A bucket needs credentials, so it goes under `publish` in config.yaml.")
    with settings.workspace.lock():
        print(publish_site(settings, Destination(url=folder) if folder else None, recheck))


@app.command()
def check_site(
    url: Annotated[
        str | None, Argument(metavar="[URL]", help="Default: the `public_url` setting.")
    ] = None,
) -> None:
    """Confirm that the public URL serves the sealed bytes, with no credentials."""
    from kpibook.extras.serve.publish import check_public

    print(check_public(working_settings(), url))


@app.command()
def serve(port: Annotated[int, Option(min=0, max=65535)] = 8000) -> None:
    """Serve the pages and the read API on loopback, behind KPIBOOK_TOKEN if that is set."""
    import uvicorn

    from kpibook.extras.serve.server import TOKEN_VARIABLE, make_app

    settings, token = working_settings(), os.environ.get(TOKEN_VARIABLE)
    if token == "":
        raise UserError(f"{TOKEN_VARIABLE} is set but empty. Give it a value, or unset it.")
    if not settings.workspace.front_door.exists():
        refresh_front_door(settings)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        mend = "Choose another with --port."
        raise UserError(f"Port {port} is taken or not allowed. {mend}") from None
    # Without this, the body of each small reply waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
    uvicorn.Server(uvicorn.Config(make_app(settings, token), log_level="warning")).run([listener])


@app.command()
def maintain() -> None:
    """Preserve, publish, drill one revision, and announce what is new."""
    from kpibook.extras.backup.maintain import maintain as run_steps

    raise Exit(0 if run_steps(working_settings(), print) else 1)


@app.command()
def health(as_json: Annotated[bool, Option("--json")] = False) -> None:
    """Say how the last report, the copies and the drills stand. Exits with 1 unless all is well."""
    from kpibook.extras.backup.health import assess, describe_health
    from kpibook.extras.backup.ledger import Ledger

    settings = working_settings()
    state = assess(settings, Ledger.read(settings.results_dir))
    print(json.dumps(state, indent=2) if as_json else describe_health(state))
    raise Exit(0 if state["healthy"] else 1)


@app.command()
def prune(
    keep: Annotated[int, Option(min=0, help="How many of the newest dates to leave alone.")] = 3,
    yes: Annotated[
        bool, Option("--yes", help="Delete. Without it, only show what would go.")
    ] = False,
) -> None:
    """Delete old working folders whose captures have passed a drill from both copies."""
    from kpibook.extras.backup.prune import delete_folders, judge_folders

    settings = working_settings()
    with settings.workspace.lock():
        judged = list(judge_folders(settings, keep))
        for folder, reason in judged:
            print(f"keep    {folder}: {reason}" if reason else f"delete  {folder}")
        deletable = [folder for folder, reason in judged if reason is None]
        if not yes:
            print(f"Would delete {count(len(deletable), 'folder')}. Only --yes deletes.")
            return
        delete_folders(settings.results_dir, deletable)
    print(f"Deleted {count(len(deletable), 'folder')}.")


@app.command()
def recover(
    only: Annotated[
        int | None, Option("--from", metavar="1|2", help="Use this copy alone.")
    ] = None,
) -> None:
    """Mend each damaged packet from its own ZIP, and fetch what is lost from the archive copies."""
    from kpibook.extras.backup.recover import recover as bring_back

    settings = working_settings()
    for line in bring_back(settings, only):
        print(line, flush=True)
    refresh_front_door(settings)
    advice = " Now run `kpibook maintain`." if settings.archives else ""
    print(f"{settings.results_dir} holds every revision whole.{advice}")

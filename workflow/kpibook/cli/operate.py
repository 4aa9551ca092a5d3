"""Commands for running unattended."""

import json
import os
import socket
from typing import Annotated

import typer

from kpibook.cli.common import new_app, working_settings
from kpibook.cli.packets import refresh_front_door
from kpibook.config.settings import Destination
from kpibook.errors import UserError, count

app = new_app()


@app.command()
def publish(
    folder: Annotated[
        str | None, typer.Argument(metavar="[DIR]", help="Default: the `publish` setting.")
    ] = None,
    recheck: Annotated[bool, typer.Option("--recheck", help="Compare what is there too.")] = False,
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
        str | None, typer.Argument(metavar="[URL]", help="Default: the `public_url` setting.")
    ] = None,
) -> None:
    """Confirm that the public URL serves the sealed bytes, with no credentials."""
    from kpibook.extras.serve.publish import check_public

    print(check_public(working_settings(), url))


@app.command()
def serve(port: Annotated[int, typer.Option(min=0, max=65535)] = 8000) -> None:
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
        raise UserError(
            f"Port {port} is taken or not allowed. Choose another with --port."
        ) from None
    # Without this, the body of each small reply waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
    uvicorn.Server(uvicorn.Config(make_app(settings, token), log_level="warning")).run([listener])


@app.command()
def maintain() -> None:
    """Preserve, publish, drill one revision, and announce what is new."""
    from kpibook.extras.backup.maintain import maintain as run_steps

    raise typer.Exit(0 if run_steps(working_settings(), print) else 1)


@app.command()
def health(as_json: Annotated[bool, typer.Option("--json")] = False) -> None:
    """Say how the last report, the copies and the drills stand. Exits with 1 unless all is well."""
    from kpibook.extras.backup.health import assess, describe_health
    from kpibook.extras.backup.ledger import Ledger

    settings = working_settings()
    state = assess(settings, Ledger.read(settings.results_dir))
    print(json.dumps(state, indent=2) if as_json else describe_health(state))
    raise typer.Exit(0 if state["healthy"] else 1)


@app.command()
def prune(
    keep: Annotated[
        int, typer.Option(min=0, help="How many of the newest dates to leave alone.")
    ] = 3,
    yes: Annotated[
        bool, typer.Option("--yes", help="Delete. Without it, only show what would go.")
    ] = False,
) -> None:
    """Delete old working folders whose captures have passed a drill from both copies."""
    from kpibook.extras.backup.prune import delete_folders, judge_folders

    settings = working_settings()
    with settings.workspace.lock():
        judged = list(judge_folders(settings, keep))
        for folder, reason in judged:
            print(f"keep    {folder}: {reason}" if reason else f"delete  {folder}")
        doomed = [folder for folder, reason in judged if reason is None]
        if not yes:
            print(f"Would delete {count(len(doomed), 'folder')}. Only --yes deletes.")
            return
        delete_folders(settings.results_dir, doomed)
    print(f"Deleted {count(len(doomed), 'folder')}.")


@app.command()
def recover(
    only: Annotated[
        int | None, typer.Option("--from", metavar="1|2", help="Use this copy alone.")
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

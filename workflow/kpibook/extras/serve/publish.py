"""The static site: sealed revisions, series and pages, with the manifest last."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import repeat
from urllib.parse import quote

import httpx

from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError, count, name_some
from kpibook.extras.backup.targets import IMMUTABLE, REVALIDATE, list_packets, open_target, overlap
from kpibook.files import encode_json, sha256, sha256_file
from kpibook.model.workspace import PAGE, PUBLISHED, Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.packet import read_checked
from kpibook.runner.catch_up import catch_up
from kpibook.runner.inputs import Inputs
from kpibook.runner.site import write_site
from kpibook.sources.http import MAX_PAGE_BYTES, FetchError, Server

MANIFEST = f"{PUBLISHED}/manifest.json"
_CHECKSUMS = "checksums.json"
"""What has been uploaded and read back, so that the next publish need not fetch it again."""
_AT_ONCE = 8
_FILE_SECONDS = 600
"""To fetch one file of the site, which may be a large ZIP on a slow line."""


def _list_layers(workspace: Workspace) -> Iterator[tuple[dict[str, str], str]]:
    """The site's files with their checksums and caching, in the order that keeps links whole."""
    sealed: dict[str, str] = {}
    for key, packet in list_packets(workspace).items():
        sealed |= {f"{PUBLISHED}/{key}/{name}": sha for name, sha in packet.checksums.items()}
        sealed[f"{PUBLISHED}/{key}.zip"] = packet.listed.sha256["zip"]
    yield sealed, IMMUTABLE
    for names in (workspace.list_drawn(), [PAGE]):
        yield {name: sha256_file(workspace.results / name) for name in names}, REVALIDATE


def publish_site(
    settings: Settings, place: Destination | None = None, recheck: bool = False
) -> str:
    """With `recheck`, what is already there is fetched and compared, not taken on trust."""
    if settings.shadow:
        raise UserError("`shadow` is on, so nothing is published. Set `shadow: false` to go live.")
    if (place := place or settings.publish) is None:
        raise UserError(
            "There is nowhere to publish to. Name a folder, or set `publish` in config.yaml."
        )
    results, target = settings.results_dir, open_target("the site", place)
    if any(overlap(place, other) for other in (Destination(url=str(results)), *settings.archives)):
        raise UserError("The site may not share a folder or bucket with results/ or an archive.")
    catch_up(settings)
    write_site(Inputs.of("", settings))
    target.require_not_ahead(MANIFEST, Manifest.read(settings.workspace.published))
    sizes, known = target.sizes(), {}
    if PAGE in sizes and not any(name.startswith(f"{PUBLISHED}/") for name in sizes):
        raise UserError("The site's place holds somebody else's index.html. Choose another.")
    if not recheck:
        with suppress(ValueError, TypeError):
            known = dict(json.loads(target.get(_CHECKSUMS) or b"{}"))

    def upload(name: str, checksum: str, cache: str) -> bool:
        path = results / name
        if (
            known.get(name) == checksum
            and path.is_file()
            and sizes.get(name) == path.stat().st_size
        ):
            return False
        data = read_checked(results, name, checksum)
        if name in sizes and target.get(name) == data:  # An interrupted publish got this far.
            return False
        target.put(name, data, cache)
        return True

    uploaded, done = 0, dict[str, str]()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for files, cache in _list_layers(settings.workspace):
            uploaded += sum(pool.map(upload, files, files.values(), repeat(cache)))
            done |= files
    last = {_CHECKSUMS: encode_json(done), MANIFEST: (results / MANIFEST).read_bytes()}
    for name, data in last.items():
        if target.get(name) != data:
            target.put(name, data, REVALIDATE)
            uploaded += 1
    return f"The site is up to date: {count(uploaded, 'file')} uploaded and read back."


def check_public(settings: Settings, url: str | None = None) -> str:
    """Fetch every file as a stranger would, and compare its bytes."""
    if (url := url or settings.public_url) is None:
        raise UserError("There is no URL to check. Give one, or set `public_url` in config.yaml.")
    results = settings.results_dir
    if "@" in url or "?" in url or not url.startswith(("http://", "https://")):
        raise UserError(
            "The public URL must be HTTP(S), with no login and no query: readers have neither."
        )
    if not (results / MANIFEST).exists() or not (results / PAGE).exists():
        raise UserError("There is nothing to compare the site with. Run `kpibook publish` first.")
    layers = _list_layers(settings.workspace)
    wanted = {name: checksum for files, _ in layers for name, checksum in files.items()}

    def fault(name: str, checksum: str) -> str | None:
        try:
            served, _ = server.get(httpx.URL(f"{url.rstrip('/')}/{quote(name)}"), sha256)
        except (FetchError, httpx.InvalidURL) as error:
            return f"{name} ({error})"
        return None if served == checksum else f"{name} (other bytes)"

    sizes = [path.stat().st_size for name in wanted if (path := results / name).is_file()]
    limit = MAX_PAGE_BYTES + max(sizes)
    server = Server(
        settings.timeout_seconds, anywhere=True, max_bytes=limit, max_seconds=_FILE_SECONDS
    )
    with closing(server), ThreadPoolExecutor(_AT_ONCE) as pool:
        first = fault(MANIFEST, sha256_file(results / MANIFEST))
        faults = [first] if first else list(filter(None, pool.map(fault, wanted, wanted.values())))
    if faults:
        raise UserError(
            f"The public URL does not serve what was sealed: {name_some(faults, 3)}. Run "
            "`kpibook publish --recheck`, and see that the site is public and no cache is stale."
        )
    return f"The public URL serves all {len(wanted) + 1:,} files, with no credentials."

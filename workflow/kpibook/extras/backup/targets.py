"""A folder or a bucket, behind the same three calls."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from kpibook.config.locations import local_path
from kpibook.config.settings import Destination
from kpibook.errors import UserError
from kpibook.files import digest, list_files, write_atomic
from kpibook.model.workspace import name_download
from kpibook.record.manifest import Manifest

IMMUTABLE = "public, max-age=31536000, immutable"
REVALIDATE = "no-cache"
_CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".gz": "application/gzip",
    ".html": "text/html; charset=utf-8",
    ".ipynb": "application/x-ipynb+json",
    ".json": "application/json",
    ".log": "text/plain; charset=utf-8",
    ".md": "text/markdown; charset=utf-8",
    ".png": "image/png",
    ".txt": "text/plain; charset=utf-8",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".zip": "application/zip",
}


def content_type(name: str) -> str:
    """From our own list: `mimetypes` differs from one machine to the next."""
    return _CONTENT_TYPES.get(Path(name).suffix, "application/octet-stream")


def content_disposition(name: str) -> str:
    """For a file of a packet, it has the browser save that under the name of its report."""
    saved = name_download(name)
    return f'inline; filename="{saved}"' if saved else "inline"


def identify(destination: Destination) -> str:
    """Changes with the place, so that what was checked of an old one is not credited to a new."""
    return digest([destination.url.rstrip("/"), destination.endpoint])[:12]


def overlap(one: Destination, other: Destination) -> bool:
    """Whether two places are in one bucket, or one folder is in the other."""
    if one.url.startswith("s3://") or other.url.startswith("s3://"):
        return (urlsplit(one.url)[:2], one.endpoint) == (urlsplit(other.url)[:2], other.endpoint)
    first, second = local_path(one.url).resolve(), local_path(other.url).resolve()
    return first.is_relative_to(second) or second.is_relative_to(first)


class Target:
    """A folder. `label` names it in messages, which go into git and so hold no location."""

    def __init__(self, label: str, destination: Destination) -> None:
        self.label, self.destination = label, destination
        self.identity = identify(destination)

    @property
    def root(self) -> Path:
        return local_path(self.destination.url).resolve()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"{self.label}: {error.strerror}. Check that its disk is there, with room."
            ) from None

    def sizes(self) -> dict[str, int]:
        with self._plain_errors():
            return {name: path.stat().st_size for name, path in list_files(self.root).items()}

    def get(self, name: str) -> bytes | None:
        with self._plain_errors():
            return (self.root / name).read_bytes() if (self.root / name).is_file() else None

    def _write(self, name: str, data: bytes, cache: str) -> None:
        with self._plain_errors():
            write_atomic(self.root / name, data)

    def put(self, name: str, data: bytes, cache: str) -> None:
        self._write(name, data, cache)
        if self.get(name) != data:
            raise UserError(f"{self.label}: {name} did not read back as it was written. Run again.")

    def check_safe_for_archive(self, was_used: bool) -> None:
        """Made anew, a folder on a disk that is not mounted would land on the disk it guards."""
        if not (self.root if was_used else self.root.parent).is_dir():
            raise UserError(
                f"{self.label}: its folder is not there. Mount its disk, or make the folder to "
                "have it filled afresh."
            )

    def read_manifest(self, name: str) -> Manifest | None:
        """None if there is none, or if it is damaged and so may as well be written again."""
        data = self.get(name) or b""
        if re.search(rb'"schema_version": (?![12],)\d', data[:100]):
            raise UserError(f"{self.label} was written by a newer kpibook. Upgrade this one.")
        try:
            return Manifest.model_validate_json(data)
        except ValueError:
            return None

    def require_not_ahead(self, name: str, local: Manifest) -> None:
        """After a lost disk, a fresh `results/` must not undo what is recorded here."""
        if lost := sorted(list_facts(self.read_manifest(name) or Manifest()) - list_facts(local)):
            raise UserError(
                f"{self.label} lists what results/ lacks, such as {lost[0]}, so it was left "
                "alone. Pull the latest results, or run `kpibook recover`."
            )


def list_facts(manifest: Manifest) -> set[str]:
    sent = {f"{it} (record {it.id})" for it in manifest.sendings}
    sent |= {f"the withdrawal of {it}" for it in manifest.sendings if it.withdrawn_at}
    return sent | {f"{name}/{it.revision}" for name, it in manifest.every_revision()}


def open_target(label: str, destination: Destination) -> Target:
    if destination.url.startswith("s3://"):
        from kpibook.extras.backup.bucket import Bucket  # It builds on this module.

        return Bucket(label, destination)
    if destination.url.startswith("http") or destination != Destination(url=destination.url):
        raise UserError(
            f"{label}: give s3://BUCKET/PREFIX with its credentials, or a folder with no other key."
        )
    return Target(label, destination)

"""The places that packets are copied to: a folder or a bucket, behind the same calls."""

import io
import json
import os
import re
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from hashlib import md5
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kpibook.config.locations import local_path
from kpibook.config.settings import Destination, Settings
from kpibook.errors import UserError
from kpibook.files import digest, list_files, sha256, write_atomic
from kpibook.model.workspace import Workspace, name_download
from kpibook.record.manifest import Manifest, Revision
from kpibook.record.packet import Packet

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
MAX_OBJECT_BYTES = 2**30
"""The largest file is a packet's ZIP, and `verify` takes none that is larger."""

_UNSUPPORTED = ("NotImplemented", "XNotImplemented", "MethodNotAllowed", "501")
_REFUSALS = (400, 401, 403, 404)
_PROBE = "private-check.txt"
_PROBE_TEXT = b"kpibook checks that this file cannot be read or written without credentials.\n"
_KEY_SETTINGS = ("access_key_env", "secret_key_env", "session_token_env")
_AMBIENT = ("env", "container-role", "iam-role", "boto-config", "ec2-credentials-file")


def content_type(name: str) -> str:
    """A file's type, from a fixed list, since `mimetypes` differs from one machine to the next."""
    return _CONTENT_TYPES.get(Path(name).suffix, "application/octet-stream")


def content_disposition(name: str) -> str:
    """The header that has a browser save a packet's file under the name of its report."""
    saved = name_download(name)
    return f'inline; filename="{saved}"' if saved else "inline"


def overlap(one: Destination, other: Destination) -> bool:
    """Whether two places are in one bucket, or one folder is in the other."""
    if one.url.startswith("s3://") or other.url.startswith("s3://"):
        return (urlsplit(one.url)[:2], one.endpoint) == (urlsplit(other.url)[:2], other.endpoint)
    first, second = local_path(one.url).resolve(), local_path(other.url).resolve()
    return first.is_relative_to(second) or second.is_relative_to(first)


def list_packets(workspace: Workspace, manifest: Manifest | None = None) -> dict[str, Packet]:
    """Every packet that a manifest lists, by NAME/REVISION. By default it is the workspace's."""
    revisions = (manifest or Manifest.read(workspace.published)).every_revision()
    packets = (Packet(workspace, name, listed) for name, listed in revisions)
    return {str(packet): packet for packet in packets}


def list_facts(manifest: Manifest) -> set[str]:
    """Each revision, sending and withdrawal in a manifest. A later manifest only adds to them."""
    facts = {f"{sending} (record {sending.id})" for sending in manifest.sendings}
    facts |= {f"the withdrawal of {sent}" for sent in manifest.sendings if sent.withdrawn_at}
    return facts | {f"{name}/{listed.revision}" for name, listed in manifest.every_revision()}


def open_target(label: str, destination: Destination) -> "Target":
    """Nothing is checked or contacted until the target is first used."""
    return (Bucket if destination.url.startswith("s3://") else Target)(label, destination)


def open_copies(settings: Settings) -> list["Target"]:
    places = enumerate(settings.archives, 1)
    return [open_target(f"archive {number}", place) for number, place in places]


class Target:
    """A folder. `label` names it in messages, which go into git and so hold no location."""

    def __init__(self, label: str, destination: Destination) -> None:
        self.label, self.destination = label, destination
        self.identity = digest([destination.url.rstrip("/"), destination.endpoint])[:12]
        """This changes with the place, so that an old place's checks are not credited to a new."""

    @cached_property
    def root(self) -> Path:
        if (url := self.destination.url).startswith("http") or self.destination != Destination(
            url=url
        ):
            raise UserError(
                f"{self.label}: give s3://BUCKET/PREFIX with its credentials, or a folder with no "
                "other key."
            )
        return local_path(url).resolve()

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
        """The manifest that is kept here. A damaged one gives None, and may be written again."""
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

    def read_packet(self, key: str, listed: Revision | None) -> bytes:
        """The ZIP of NAME/REVISION, held to its checksum if that is known."""
        data = self.get(f"{key}.zip")
        if data is None or (listed and sha256(data) != listed.sha256["zip"]):
            state = "missing" if data is None else "corrupt"
            raise UserError(f"{self.label}: {key}.zip is {state}.")
        return data

    @contextmanager
    def fetch_packet(self, key: str, listed: Revision | None) -> Iterator[Path]:
        """A packet's ZIP in a scratch folder, whose path is kept out of any message."""
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "packet.zip")).write_bytes(self.read_packet(key, listed))
            try:
                yield path
            except UserError as error:
                raise UserError(str(error).replace(scratch, "")) from None


class Bucket(Target):
    """A bucket on AWS, or on any other server that speaks S3."""

    def __init__(self, label: str, destination: Destination) -> None:
        super().__init__(label, destination)
        parts = urlsplit(destination.url)
        self.bucket, self.prefix = parts.netloc, f"{parts.path.strip('/')}/".lstrip("/")

    @cached_property
    def client(self) -> Any:
        return _connect(self.label, self.destination)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            is_reply = isinstance(error, ClientError)
            cause = error.response["Error"]["Code"] if is_reply else type(error).__name__
            raise UserError(
                f"{self.label}: {cause}. Check its URL, its credentials and the network."
            ) from None

    def _ask(self, call: str, absent: tuple[str, ...] = (), **arguments: Any) -> Any:
        """Call the server. An error whose code is in `absent` is given back, and not raised."""
        with self._plain_errors():
            client = self.client
            try:
                return getattr(client, call)(Bucket=self.bucket, **arguments)
            except client.exceptions.ClientError as error:
                if (code := error.response["Error"]["Code"]) in absent:
                    return {"Absent": code}
                raise

    def sizes(self) -> dict[str, int]:
        with self._plain_errors():
            paginator = self.client.get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=self.bucket, Prefix=self.prefix)
            entries = (entry for page in pages for entry in page.get("Contents", ()))
            return {entry["Key"].removeprefix(self.prefix): entry["Size"] for entry in entries}

    def get(self, name: str) -> bytes | None:
        reply = self._ask("get_object", ("NoSuchKey",), Key=self.prefix + name)
        if "Body" not in reply:
            return None
        data = io.BytesIO()
        with self._plain_errors():
            for part in reply["Body"].iter_chunks(2**20):
                data.write(part)
                if data.tell() > MAX_OBJECT_BYTES:
                    raise UserError(
                        f"{self.label}: {name} is over the limit of {MAX_OBJECT_BYTES >> 30} GiB, "
                        "so it is not kpibook's. Move it away, and run again."
                    )
        return data.getvalue()

    def _write(self, name: str, data: bytes, cache: str) -> None:
        self._ask(
            "put_object",
            Key=self.prefix + name,
            Body=data,
            ContentMD5=b64encode(md5(data, usedforsecurity=False).digest()).decode(),
            ContentType=content_type(name),
            ContentDisposition=content_disposition(name),
            CacheControl=cache,
        )

    def check_safe_for_archive(self, was_used: bool) -> None:
        if self._ask("get_bucket_versioning", _UNSUPPORTED).get("Status") != "Enabled":
            raise UserError(
                f"{self.label}: the bucket is not versioned. Turn versioning on, or choose a "
                "server that has it."
            )
        policy = self._ask("get_bucket_policy", ("NoSuchBucketPolicy", *_UNSUPPORTED))
        acl = self._ask("get_bucket_acl", _UNSUPPORTED)
        statements = json.loads(policy.get("Policy") or "{}").get("Statement", [])
        is_public = any(
            rule.get("Effect") == "Allow"
            and ("NotPrincipal" in rule or '"*"' in json.dumps(rule.get("Principal")))
            for rule in ([statements] if isinstance(statements, dict) else statements)
        ) or any("/global/" in grant["Grantee"].get("URI", "") for grant in acl.get("Grants", ()))
        is_untold = any(reply.get("Absent") in _UNSUPPORTED for reply in (policy, acl))
        if is_public or (is_untold and self._admits_strangers()):
            raise UserError(
                f"{self.label}: the bucket is public. Take that out of its ACL or policy."
            )

    def _admits_strangers(self) -> bool:
        """Try to read a file of our own with no credentials, and to write it again."""
        if self.get(_PROBE) != _PROBE_TEXT:
            self.put(_PROBE, _PROBE_TEXT, REVALIDATE)
        stranger = _connect(self.label, self.destination, anonymous=True)
        for call, extra in (("get_object", {}), ("put_object", {"Body": _PROBE_TEXT})):
            with self._plain_errors():
                try:
                    getattr(stranger, call)(Bucket=self.bucket, Key=self.prefix + _PROBE, **extra)
                    return True
                except stranger.exceptions.ClientError as error:
                    # Any other failure says nothing about who may come in.
                    if error.response["ResponseMetadata"]["HTTPStatusCode"] not in _REFUSALS:
                        raise
        return False


def _read_keys(label: str, destination: Destination) -> list[str | None] | None:
    """The key pair and the session token from the environment, or None if a profile is named."""
    variables = destination.model_dump(include=set(_KEY_SETTINGS))
    mend = "Give either `profile`, or both `access_key_env` and `secret_key_env`."
    if not any(variables.values()):
        if destination.profile:
            return None
        raise UserError(f"{label} has no credentials. {mend}")
    if destination.profile:
        raise UserError(f"{label} has both a profile and keys. {mend}")
    if not (destination.access_key_env and destination.secret_key_env):
        raise UserError(f"{label} has half a key pair. {mend}")
    for key, name in variables.items():
        if name and not os.environ.get(name):
            # The name is not repeated: somebody may have put the secret itself there.
            raise UserError(f"{label}: the environment variable that `{key}` names is not set.")
    return [variables[key] and os.environ[variables[key]].strip() for key in _KEY_SETTINGS]


def _connect(label: str, destination: Destination, anonymous: bool = False) -> Any:
    """A client that has the named credentials or none. It never looks round the machine for any."""
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.session import Session

    keys, profile = _read_keys(label, destination), destination.profile
    session = Session(session_vars={"profile": (None, None, None, None)}, profile=profile)
    if profile and profile not in session.available_profiles:
        raise UserError(f"{label}: there is no AWS profile '{profile}' on this machine.")
    if keys:
        session.set_credentials(*keys)
    else:
        for provider in _AMBIENT:
            session.get_component("credential_provider").remove(provider)
        if session.get_credentials() is None:
            raise UserError(f"{label}: the profile '{profile}' has no credentials.")
    config = Config(
        signature_version=UNSIGNED if anonymous else None,
        connect_timeout=10,
        read_timeout=20,
        retries={"mode": "standard", "total_max_attempts": 3},
        ignore_configured_endpoint_urls=True,
        # Several servers reject the newer checksums. `put` sends an MD5, and reads each file back.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        defaults_mode="legacy",  # "auto" would ask the instance metadata service.
    )
    return session.create_client(
        "s3", destination.region, endpoint_url=destination.endpoint, config=config
    )

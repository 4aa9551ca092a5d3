"""A folder or a bucket, behind the same three calls."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kpibook.errors import UserError
from kpibook.files import digest, list_files, write_atomic
from kpibook.model.manifest import Manifest
from kpibook.model.settings import Destination, local_path

IMMUTABLE = "public, max-age=31536000, immutable"
REVALIDATE = "no-cache"
_CONTENT_TYPES = {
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
_AMBIENT = ("env", "container-role", "iam-role", "boto-config", "ec2-credentials-file")


def content_type(name: str) -> str:
    """From our own list: `mimetypes` differs from one machine to the next."""
    return _CONTENT_TYPES.get(Path(name).suffix, "application/octet-stream")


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
        if re.search(rb'"schema_version": (?!1,)\d', data[:100]):
            raise UserError(f"{self.label} was written by a newer kpibook. Upgrade this one.")
        try:
            return Manifest.model_validate_json(data)
        except ValueError:
            return None

    def insist_not_ahead(self, name: str, local: Manifest) -> None:
        """After a lost disk, a fresh `results/` must not undo what is recorded here."""
        if lost := sorted(_facts(self.read_manifest(name) or Manifest()) - _facts(local)):
            raise UserError(
                f"{self.label} lists what results/ lacks, such as {lost[0]}, so it was left "
                "alone. Pull the latest results, or run `kpibook recover`."
            )


def _facts(manifest: Manifest) -> set[str]:
    sent = {f"{name}/{it} as sent" for name, entry in manifest.periods.items() for it in entry.sent}
    return sent | {f"{name}/{it.revision}" for name, it in manifest.every_revision()}


class Bucket(Target):
    def __init__(self, label: str, destination: Destination) -> None:
        super().__init__(label, destination)
        parts = urlsplit(destination.url)
        self.bucket, self.prefix = parts.netloc, f"{parts.path.strip('/')}/".lstrip("/")
        with self._plain_errors():
            self.client = _connect(label, destination)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            cause = (
                error.response["Error"]["Code"]
                if isinstance(error, ClientError)
                else type(error).__name__
            )
            raise UserError(
                f"{self.label}: {cause}. Check its URL, its credentials and the network."
            ) from None

    def _ask(self, call: str, absent: tuple[str, ...] = (), **arguments: Any) -> Any:
        with self._plain_errors():
            try:
                return getattr(self.client, call)(Bucket=self.bucket, **arguments)
            except self.client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] in absent:
                    return {}
                raise

    def sizes(self) -> dict[str, int]:
        with self._plain_errors():
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket, Prefix=self.prefix
            )
            found = (entry for page in pages for entry in page.get("Contents", ()))
            return {entry["Key"].removeprefix(self.prefix): entry["Size"] for entry in found}

    def get(self, name: str) -> bytes | None:
        reply = self._ask("get_object", ("NoSuchKey",), Key=self.prefix + name)
        with self._plain_errors():
            return bytes(reply["Body"].read()) if reply else None

    def _write(self, name: str, data: bytes, cache: str) -> None:
        self._ask(
            "put_object",
            Key=self.prefix + name,
            Body=data,
            ContentType=content_type(name),
            CacheControl=cache,
        )

    def check_safe_for_archive(self, was_used: bool) -> None:
        if self._ask("get_bucket_versioning").get("Status") != "Enabled":
            raise UserError(f"{self.label}: the bucket is not versioned. Turn versioning on.")
        policy = json.loads(
            self._ask("get_bucket_policy", ("NoSuchBucketPolicy",)).get("Policy", "{}")
        )
        statements = policy.get("Statement", [])
        allows_anyone = any(
            it.get("Effect") == "Allow"
            and ("NotPrincipal" in it or '"*"' in json.dumps(it.get("Principal")))
            for it in ([statements] if isinstance(statements, dict) else statements)
        )
        grants = self._ask("get_bucket_acl")["Grants"]
        if allows_anyone or any("/global/" in it["Grantee"].get("URI", "") for it in grants):
            raise UserError(
                f"{self.label}: the bucket is public. Take that out of its ACL or policy."
            )


def open_target(label: str, destination: Destination) -> Target:
    if destination.url.startswith("s3://"):
        return Bucket(label, destination)
    if destination.url.startswith("http") or destination != Destination(url=destination.url):
        raise UserError(
            f"{label}: give s3://BUCKET/PREFIX with its credentials, or a folder with no other key."
        )
    return Target(label, destination)


def _read_key_pair(label: str, destination: Destination) -> list[str | None] | None:
    pair = [destination.access_key_env, destination.secret_key_env]
    variables = [*pair, destination.session_token_env]
    if destination.profile and not any(variables):
        return None
    if destination.profile or not all(pair):
        state = (
            "both a profile and keys"
            if destination.profile
            else "half a key pair"
            if any(variables)
            else "no credentials"
        )
        raise UserError(
            f"{label} has {state}. Give either `profile`, or both `access_key_env` and "
            "`secret_key_env`."
        )
    for key, name in zip(
        ("access_key_env", "secret_key_env", "session_token_env"), variables, strict=True
    ):
        if name and not os.environ.get(name):
            # The name is not repeated: somebody may have put the secret itself there.
            raise UserError(f"{label}: the environment variable that `{key}` names is not set.")
    return [os.environ[name].strip() if name else None for name in variables]


def _connect(label: str, destination: Destination) -> Any:
    """A client that has the named credentials or none. It never looks round the machine for any."""
    from botocore.config import Config
    from botocore.session import Session

    keys = _read_key_pair(label, destination)
    session = Session(
        session_vars={"profile": (None, None, None, None)}, profile=destination.profile
    )
    if destination.profile and destination.profile not in session.available_profiles:
        raise UserError(
            f"{label}: there is no AWS profile '{destination.profile}' on this machine."
        )
    if keys:
        session.set_credentials(*keys)
    else:
        for provider in _AMBIENT:
            session.get_component("credential_provider").remove(provider)
        if session.get_credentials() is None:
            raise UserError(f"{label}: the profile '{destination.profile}' has no credentials.")
    config = Config(
        connect_timeout=10,
        read_timeout=20,
        retries={"mode": "standard", "total_max_attempts": 3},
        ignore_configured_endpoint_urls=True,
        defaults_mode="legacy",  # "auto" would ask the instance metadata service.
    )
    return session.create_client(
        "s3", destination.region, endpoint_url=destination.endpoint, config=config
    )

"""A bucket on AWS, or on any other server that speaks S3."""

import io
import json
import os
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import md5
from typing import Any
from urllib.parse import urlsplit

from kpibook.config.settings import Destination
from kpibook.errors import UserError
from kpibook.extras.backup.targets import REVALIDATE, Target, content_disposition, content_type

MAX_OBJECT_BYTES = 2**30
"""The largest file is a packet's ZIP, and `verify` takes none that is larger."""

_UNSUPPORTED = ("NotImplemented", "XNotImplemented", "MethodNotAllowed", "501")
_REFUSALS = (400, 401, 403, 404)
_PROBE = "private-check.txt"
_PROBE_TEXT = b"kpibook checks that this file cannot be read or written without credentials.\n"
_AMBIENT = ("env", "container-role", "iam-role", "boto-config", "ec2-credentials-file")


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
                if (code := error.response["Error"]["Code"]) in absent:
                    return {"Absent": code}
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
        allows_anyone = any(
            it.get("Effect") == "Allow"
            and ("NotPrincipal" in it or '"*"' in json.dumps(it.get("Principal")))
            for it in ([statements] if isinstance(statements, dict) else statements)
        )
        grantees = (it["Grantee"].get("URI", "") for it in acl.get("Grants", ()))
        is_untold = any(it.get("Absent") in _UNSUPPORTED for it in (policy, acl))
        if (
            allows_anyone
            or any("/global/" in it for it in grantees)
            or (is_untold and self._admits_strangers())
        ):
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


def _connect(label: str, destination: Destination, anonymous: bool = False) -> Any:
    """A client that has the named credentials or none. It never looks round the machine for any."""
    from botocore import UNSIGNED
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

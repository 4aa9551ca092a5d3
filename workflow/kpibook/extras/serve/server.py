"""`kpibook serve`: the published pages and a read-only API."""

import base64
import csv
import io
import json
import re
import secrets
from contextlib import suppress

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.extras.backup import targets
from kpibook.extras.backup.targets import IMMUTABLE, REVALIDATE, list_packets
from kpibook.extras.serve.publish import MANIFEST
from kpibook.files import sha256
from kpibook.model.metrics import METRICS
from kpibook.model.workspace import DOCUMENT, PAGE, PUBLISHED, Workspace, is_drawn
from kpibook.record.manifest import Manifest
from kpibook.record.packet import Packet, read_checked

TOKEN_VARIABLE = "KPIBOOK_TOKEN"
API = "/api/v1/reports"
TABLES = {"kpi", "cells", "summary", "drivers", "changes", "incidents", "alerts"}
TABLES |= {"weekly_delivery", "weekly_science", *(f"kpi_pivot_{metric}" for metric in METRICS)}
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e-\d+)?")
_PRIVATE = "private, no-store"


class Site:
    """Every answer comes from the manifest as it is now, so a new seal shows with no restart."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.results = workspace, workspace.results

    def _find_packet(self, request: Request) -> Packet:
        key = "{period}/{revision}".format(**request.path_params)
        if (packet := list_packets(self.workspace).get(key)) is None:
            raise HTTPException(404, "No such period or revision.")
        return packet

    def _read(self, request: Request, name: str) -> bytes:
        packet = self._find_packet(request)
        if name not in packet.checksums:
            raise HTTPException(404, "This revision has no such file.")
        return read_checked(self.results, f"{PUBLISHED}/{packet}/{name}", packet.checksums[name])

    def manifest(self, request: Request) -> Response:
        data = Manifest.read(self.workspace.published).encode()
        return _reply(request, data, MANIFEST, REVALIDATE)

    def report(self, request: Request) -> Response:
        return _reply(request, self._read(request, f"data/{DOCUMENT}"), DOCUMENT, IMMUTABLE)

    def download(self, request: Request) -> Response:
        table, form = request.path_params["table"], request.query_params.get("format", "csv")
        if table not in TABLES:
            raise HTTPException(404, f"No such table. There are {', '.join(sorted(TABLES))}.")
        data = self._read(request, f"data/{table}.csv")
        if form not in ("csv", "json"):
            raise HTTPException(400, "format is csv or json.")
        data = data if form == "csv" else _as_json(data)
        reply = _reply(request, data, f"{table}.{form}", IMMUTABLE)
        saved = f"{request.path_params['period']}-{table}.{form}"
        reply.headers["Content-Disposition"] = f'attachment; filename="{saved}"'
        return reply

    def evidence(self, request: Request) -> Response:
        packet = self._find_packet(request)
        if not packet.listed.reconciled or packet.bag.check():
            raise HTTPException(409, "This revision does not reconcile.")
        parts = {name: json.loads(packet.read(f"{name}.json")) for name in ("report", "evidence")}
        return JSONResponse(parts, headers={"Cache-Control": _PRIVATE})

    def packet(self, request: Request) -> Response:
        name = request.path_params.get("file")
        data = self._find_packet(request).read_zip() if name is None else self._read(request, name)
        return _reply(request, data, request.url.path[1:], IMMUTABLE)

    def page(self, request: Request) -> Response:
        name = request.url.path.lstrip("/") or PAGE
        path = self.results / name
        is_ours = name == PAGE or is_drawn(name)
        if not is_ours or not path.is_file() or path.resolve() != self.results.resolve() / name:
            raise HTTPException(404, "No such page.")
        return _reply(request, path.read_bytes(), name, REVALIDATE)


def _reply(request: Request, data: bytes, name: str, cache: str) -> Response:
    headers = {"Cache-Control": cache, "ETag": f'"{sha256(data)[:32]}"'}
    if headers["ETag"] in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    headers["Content-Disposition"] = targets.content_disposition(name)
    return Response(data, headers=headers, media_type=targets.content_type(name))


def _as_json(data: bytes) -> bytes:
    """A table as a list of rows. A number is a number, a blank is null, and the rest is text."""

    def parse(text: str) -> object:
        return json.loads(text) if _NUMBER.fullmatch(text) else text or None

    rows = csv.DictReader(io.StringIO(data.decode("utf-8-sig", "replace"), newline=""), restval="")
    values = [{name: parse(str(text)) for name, text in row.items()} for row in rows]
    return json.dumps(values).encode()


def _has_token(request: Request, token: str) -> bool:
    """The token comes as a bearer token, or as any user's password, which a browser can send."""
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    given = text.encode() if scheme.lower() == "bearer" else b""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(text).partition(b":")[2]
    return secrets.compare_digest(given, token.encode())


def _refuse(status: int, message: str, **headers: str) -> Response:
    return JSONResponse({"error": message}, status, {"Cache-Control": _PRIVATE, **headers})


def make_app(settings: Settings, token: str | None) -> Starlette:
    async def guard(request: Request, proceed: RequestResponseEndpoint) -> Response:
        if token and not _has_token(request, token):
            challenge = {"WWW-Authenticate": 'Basic realm="kpibook"'}
            return _refuse(401, "The token is needed.", **challenge)
        # Without this, any web page could read the reports by pointing its own name at loopback.
        if not token and request.url.hostname not in ("127.0.0.1", "localhost"):
            return _refuse(400, f"To serve another host name, set {TOKEN_VARIABLE}.")
        if settings.shadow and request.url.path.startswith("/api/"):
            return _refuse(503, "kpibook is running in shadow.")
        reply = await proceed(request)
        reply.headers["X-Content-Type-Options"] = "nosniff"
        if token:  # A shared cache must not hand these to somebody without it.
            cache = reply.headers.get("Cache-Control", _PRIVATE)
            reply.headers["Cache-Control"] = cache.replace("public", "private")
        return reply

    def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return _refuse(error.status_code, error.detail)
        return _refuse(409, "A published file is damaged. Run `kpibook health`.")

    site = Site(settings.workspace)
    routes = [
        Route(f"{API}/manifest", site.manifest),
        Route(API + "/{period}/{revision}", site.report),
        Route(API + "/{period}/{revision}/download/{table}", site.download),
        Route(API + "/{period}/{revision}/evidence", site.evidence),
        Route(f"/{MANIFEST}", site.manifest),
        Route("/published/{period}/{revision}.zip", site.packet),
        Route("/published/{period}/{revision}/{file:path}", site.packet),
        Route("/{path:path}", site.page),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: explain, UserError: explain})
    app.add_middleware(BaseHTTPMiddleware, dispatch=guard)
    return app

"""Fetch the catalog."""

import httpx

from kpibook.config.catalog import Catalog, parse_catalog
from kpibook.config.locations import local_path
from kpibook.config.settings import Settings
from kpibook.config.sheet import read_bytes
from kpibook.errors import UserError
from kpibook.sources.faults import Replies
from kpibook.sources.http import FetchError, fetch_url


def fetch_catalog(settings: Settings, replies: Replies | None = None) -> Catalog:
    if not settings.sites.startswith(("http://", "https://")):
        path = local_path(settings.sites)
        if not path.is_file():
            raise UserError(f"The catalog {path} does not exist. Check the `sites` setting.")
        return parse_catalog(read_bytes(path), str(path))
    url = httpx.URL(settings.sites)
    try:
        data = fetch_url(settings.sites, settings.timeout_seconds)
    except FetchError as error:
        raise UserError(
            f"The catalog could not be fetched from {url.host} ({error}). Check the network, "
            "or set `sites` to a copy of sitesDictionary.csv."
        ) from None
    try:
        return parse_catalog(data, url.path.rpartition("/")[2] or "catalog")
    except UserError as error:
        replies = replies or Replies()
        replies.keep("catalog", data)
        raise UserError(
            f"The catalog that `sites` names cannot be used. {error}{replies.mention('catalog')}"
        ) from None

"""What a zarr store says of its arrays.

zarr parses every array as it opens a group, so one that it rejects would sink the store. Here the
documents are only collected, and zarr parses an array's when that array is read.
"""

import base64
import json
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import StorePath

from kpibook.sources.faults import Remedy
from kpibook.sources.zarr.objects import Objects, ZarrView
from kpibook.sources.zarr.origin import StoreError

_ARRAYS_AT_ONCE = 8
_ZARR_SETTINGS = threading.Lock()
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Array:
    """Its shape and axes are those that xarray would show."""

    name: str
    document: Any
    shape: tuple[int, ...] | None = None
    """None if the document does not give one."""
    axes: tuple[str, ...] = ()
    """Empty if the store does not name them."""
    attributes: dict[str, Any] = field(default_factory=dict)
    letters: int = 0
    """The length of a last axis that only holds the letters of each string, as in NetCDF."""

    def open(self, objects: Objects) -> Any:
        try:
            place = StorePath(ZarrView(objects), self.name)
            # An array keeps the settings that it is opened with, which must not be the user's own.
            with _ZARR_SETTINGS, zarr.config.set(dict(zarr.config.defaults[0])):
                return zarr.Array(zarr.AsyncArray(json.loads(json.dumps(self.document)), place))
        except Exception:  # zarr has no one exception for metadata that it cannot parse.
            raise self.refuse(f"the metadata of {self.name} cannot be read") from None

    def follows(self, time: "Array") -> bool:
        """Whether it has a row for each record, unlike one value or a wavelength for each bin."""
        return self.shape != () and (not (self.axes and time.axes) or time.axes[0] in self.axes)

    def join_letters(self, values: NDArray[Any]) -> NDArray[Any]:
        return (
            np.ascontiguousarray(values).view(f"S{self.letters}")[..., 0]
            if self.letters
            else values
        )

    def refuse(self, cause: str) -> StoreError:
        """For what may be sound, but is not as kpibook expects."""
        reply = json.dumps({self.name: self.document}, indent=2).encode()
        return StoreError(cause, Remedy.TELL_MAINTAINERS, reply)

    def encoding(self, stored_fill: Any) -> dict[str, Any]:
        """The attributes, with the fill value where xarray looks for it in each format."""
        attributes = {k: v for k, v in self.attributes.items() if k != "_ARRAY_DIMENSIONS"}
        if self.document["zarr_format"] == 2:
            return attributes | ({} if stored_fill is None else {"_FillValue": stored_fill})
        is_float = str(self.document["data_type"]).startswith("float")
        if is_float and isinstance(fill := attributes.get("_FillValue"), str):
            (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill))
        return attributes


def read_arrays(objects: Objects) -> dict[str, Array]:
    arrays = [_describe(name, document) for name, document in _read_documents(objects).items()]
    # A key that was absent only told the format, and need not be asked for again.
    objects.versions = {key: it for key, it in objects.versions.items() if it}
    return {array.name: _join_letters(array, arrays) for array in arrays}


def _read_documents(objects: Objects) -> dict[str, Any]:
    """Each array's metadata with its attributes, from either format, consolidated or not."""
    for key in ("zarr.json", ".zmetadata", ".zgroup"):
        if (data := objects.get_json(key)) is not None:
            break
    else:
        if objects.denied:
            cause = "access was denied (HTTP 403), or the store does not exist"
            raise StoreError(cause, Remedy.CHECK_STORE)
        raise StoreError("the store does not exist", Remedy.CHECK_STORE)
    try:
        root = json.loads(bytes(data))
        attributes = (
            root["metadata"].get(".zattrs") if key == ".zmetadata" else root.get("attributes")
        )
        objects.coverage_end = (attributes or {}).get("time_coverage_end")
        if key == ".zmetadata":
            listed = root["metadata"]
            names = [it.removesuffix("/.zarray") for it in listed if it.endswith("/.zarray")]
            found = {it: (listed[f"{it}/.zarray"], listed.get(f"{it}/.zattrs")) for it in names}
            return {name: _format_2(*parts) for name, parts in found.items() if "/" not in name}
        if consolidated := root.get("consolidated_metadata"):
            return {name: it for name, it in consolidated["metadata"].items() if "/" not in name}
    except _MALFORMED:
        raise StoreError(
            "the store's metadata are corrupt", Remedy.SEND_REPLY, bytes(data)
        ) from None
    names = objects.list_folders()
    with ThreadPoolExecutor(_ARRAYS_AT_ONCE) as pool:
        documents = pool.map(lambda name: _read_alone(objects, name, key == "zarr.json"), names)
        return dict(zip(names, documents, strict=True))


def _read_alone(objects: Objects, name: str, is_format_3: bool) -> Any:
    """None if the folder's metadata are missing or broken, which matters only if it is needed."""
    keys = ["zarr.json"] if is_format_3 else [".zarray", ".zattrs"]
    replies = [objects.get_json(f"{name}/{key}") for key in keys]
    # The store could be listed, so here a 403 is a refusal.
    if not any(f"{name}/{key}" in objects.denied for key in keys):
        with suppress(*_MALFORMED):
            parts = [None if data is None else json.loads(bytes(data)) for data in replies]
            return parts[0] if is_format_3 else _format_2(*parts)
    return None


def _format_2(document: Any, attributes: Any) -> Any:
    if not isinstance(document, dict):
        return document
    # zarr 2 gave arrays of objects the fill value 0, which zarr 3 takes for a wrong type.
    if document.get("dtype") == "|O" and document.get("fill_value") == 0:
        document = document | {"fill_value": None}
    return document | {"attributes": attributes or {}}


def _describe(name: str, document: Any) -> Array:
    try:
        attributes = dict(document.get("attributes") or {})
        axes = document.get("dimension_names") or attributes.get("_ARRAY_DIMENSIONS") or ()
        shape = tuple(map(int, document["shape"]))
        return Array(name, document, shape, tuple(map(str, axes)), attributes)
    except _MALFORMED:
        return Array(name, document)


def _join_letters(array: Array, arrays: list[Array]) -> Array:
    """xarray's rule: an axis with no coordinate, that only ever comes last in arrays of letters."""
    if array.shape is None or len(array.axes) < 2 or not _holds_letters(array):
        return array
    axis = array.axes[-1]
    users = [it for it in arrays if axis in (it.name, *it.axes)]
    if all(it.name != axis and it.axes[-1] == axis and _holds_letters(it) for it in users):
        return replace(array, shape=array.shape[:-1], axes=array.axes[:-1], letters=array.shape[-1])
    return array


def _holds_letters(array: Array) -> bool:
    one_byte = {"name": "null_terminated_bytes", "configuration": {"length_bytes": 1}}
    return array.document.get("dtype", array.document.get("data_type")) in ("|S1", one_byte)

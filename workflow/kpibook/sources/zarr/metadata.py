"""What a zarr store says of its arrays, which of them C2 needs, and whether those line up.

zarr parses every array as it opens a group, so one that it rejects would sink the store. Here the
documents are only collected, and zarr parses an array's when that array is read.
"""

import base64
import json
import math
import re
import struct
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import StorePath

from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.sources.faults import Remedy
from kpibook.sources.zarr.objects import Objects, ZarrView
from kpibook.sources.zarr.origin import MISSING, MISSING_OR_DENIED, StoreError

_ZARR_SETTINGS = threading.Lock()
_VARIABLE = re.compile(r"(.+)_qartod_(executed|results)")
_TESTS = {"grossrange": GROSS_RANGE, "climatology": CLIMATOLOGY}
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Array:
    """An array's metadata, with the shape and axes that xarray would show."""

    name: str
    document: Any
    shape: tuple[int, ...] | None = None
    """None if the document does not give one."""
    axes: tuple[str, ...] = ()
    """Empty if the store does not name them."""
    attributes: dict[str, Any] = field(default_factory=dict)
    letters: int = 0
    """The length of a last axis that only holds the letters of each string, as in NetCDF."""

    @property
    def bins(self) -> int:
        """How many values each row holds."""
        return math.prod((self.shape or ())[1:])

    def open(self, objects: Objects) -> Any:
        try:
            place = StorePath(ZarrView(objects), self.name)
            # An array keeps the settings that it is opened with, which must not be the user's own.
            with _ZARR_SETTINGS, zarr.config.set(dict(zarr.config.defaults[0])):
                return zarr.Array(zarr.AsyncArray(json.loads(json.dumps(self.document)), place))
        except Exception:  # zarr has no one exception for metadata that it cannot parse.
            raise self.refuse(f"the metadata of {self.name} cannot be read") from None

    def follows(self, time: "Array") -> bool:
        """Whether the array has a row for each record, unlike a wavelength for each bin."""
        return self.shape != () and (not (self.axes and time.axes) or time.axes[0] in self.axes)

    def join_letters(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self.letters:
            return values
        return np.ascontiguousarray(values).view(f"S{self.letters}")[..., 0]

    def refuse(self, cause: str) -> StoreError:
        """The error for an array that may be sound, but is not as kpibook expects."""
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
    objects.versions = {key: version for key, version in objects.versions.items() if version}
    return {array.name: _join_letters(array, arrays) for array in arrays}


def _read_documents(objects: Objects) -> dict[str, Any]:
    """Each array's metadata with its attributes, from either format, consolidated or not."""
    for key in ("zarr.json", ".zmetadata", ".zgroup"):
        if (data := objects.get_json(key)) is not None:
            break
    else:
        raise StoreError(MISSING_OR_DENIED if objects.denied else MISSING, Remedy.CHECK_STORE)
    try:
        root = json.loads(bytes(data))
        if key == ".zmetadata":
            listed = root["metadata"]
            objects.coverage_end = (listed.get(".zattrs") or {}).get("time_coverage_end")
            return {
                name: _format_2(document, listed.get(f"{name}/.zattrs"))
                for path, document in listed.items()
                if path == (name := path.partition("/")[0]) + "/.zarray"
            }
        objects.coverage_end = (root.get("attributes") or {}).get("time_coverage_end")
        if consolidated := root.get("consolidated_metadata"):
            listed = consolidated["metadata"]
            return {name: document for name, document in listed.items() if "/" not in name}
    except _MALFORMED:
        cause = "the store's metadata are corrupt"
        raise StoreError(cause, Remedy.SEND_REPLY, bytes(data)) from None
    names = objects.list_folders()
    read = partial(_read_alone, objects, key == "zarr.json")
    return dict(zip(names, objects.origin.pacer.ask_all(read, names), strict=True))


def _read_alone(objects: Objects, is_format_3: bool, name: str) -> Any:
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
    users = [other for other in arrays if axis in (other.name, *other.axes)]
    if all(user.name != axis and user.axes[-1] == axis and _holds_letters(user) for user in users):
        return replace(array, shape=array.shape[:-1], axes=array.axes[:-1], letters=array.shape[-1])
    return array


def _holds_letters(array: Array) -> bool:
    one_byte = {"name": "null_terminated_bytes", "configuration": {"length_bytes": 1}}
    return array.document.get("dtype", array.document.get("data_type")) in ("|S1", one_byte)


@dataclass(frozen=True)
class Parameter:
    """A measured quantity that has gross-range flags."""

    name: str
    tests: tuple[str, ...]
    """The tests in the order of their digits. With no `executed`, only gross range."""
    executed: Array | None
    results: Array | None
    results_fault: StoreError | None = None
    """Why `results` cannot be used. That matters only where `executed` has no digit."""
    is_torn: bool = False
    """One of the two arrays does not line up, though the other does."""

    @property
    def main(self) -> Array:
        array = self.executed or self.results
        assert array is not None
        return array


def find_time(arrays: Mapping[str, Array]) -> Array:
    time = arrays.get("time")
    if time is None or time.shape is None or len(time.shape) != 1:
        raise StoreError("the store has no time axis", Remedy.TELL_KEEPERS)
    return time


def find_parameters(arrays: Mapping[str, Array]) -> list[Parameter]:
    """Raises a StoreError if a parameter has no flags that can be trusted."""
    names = sorted({match[1] for key in arrays if (match := _VARIABLE.fullmatch(key))})
    return [parameter for name in names if (parameter := find_parameter(name, arrays))]


def find_parameter(name: str, arrays: Mapping[str, Array]) -> Parameter | None:
    time = find_time(arrays)
    executed, results = (_find_flags(name, kind, arrays) for kind in ("executed", "results"))
    main, tests = executed or results, _list_tests(executed) or _list_tests(results)
    if main is None or (tests and GROSS_RANGE not in tests):
        return None
    if executed and executed.shape is None:
        raise executed.refuse(f"the metadata of {executed.name} cannot be read")

    executed_fault = find_misfit(executed, time) if executed else None
    fault = find_misfit(results, time) if results else None
    if executed and results and not (executed_fault or fault) and executed.shape != results.shape:
        cause = f"the two flag variables of {name} differ in bins"
        differs = StoreError(cause, Remedy.TELL_KEEPERS)
        fits_values = name in arrays and arrays[name].shape == executed.shape
        executed_fault, fault = (None, differs) if fits_values else (differs, None)
    is_torn = bool(executed_fault or fault)
    if executed and tests and not executed_fault:
        usable = None if fault else results
        return Parameter(name, tests, executed, usable, fault, is_torn)
    if results and not fault:
        return Parameter(name, (GROSS_RANGE,), None, results, None, is_torn)
    raise executed_fault or fault or main.refuse(f"{main.name} does not say which tests it holds")


def find_misfit(array: Array, time: Array) -> StoreError | None:
    """Appends go on the end of each array, so after a tear even its first rows are in doubt."""
    if array.shape is None or time.shape is None:
        return array.refuse(f"the metadata of {array.name} cannot be read")
    if array.axes and time.axes and array.axes[0] != time.axes[0]:
        return array.refuse(f"the first axis of {array.name} is not time")
    if array.shape[:1] != time.shape:
        lengths = f"{array.name} has {math.prod(array.shape[:1]):,} records and time has"
        return StoreError(f"the store is torn: {lengths} {time.shape[0]:,}", Remedy.TELL_KEEPERS)
    return None


def _find_flags(name: str, kind: str, arrays: Mapping[str, Array]) -> Array | None:
    """Flags that are as long as time, on an axis of another name, are in doubt, and so are kept."""
    array, time = arrays.get(f"{name}_qartod_{kind}"), find_time(arrays)
    is_by_record = array and (array.follows(time) or (array.shape or ())[:1] == time.shape)
    return array if is_by_record else None


def _list_tests(array: Array | None) -> tuple[str, ...]:
    listed = array.attributes.get("tests_executed") if array else None
    if array is None or not listed:
        return ()
    if not isinstance(listed, list):
        listed = re.split(r"[,;|]|(?<=_test)\s+(?=\w)", str(listed))
    tests = []
    for word in listed:
        parts = re.findall(r"[a-z0-9]+", str(word).lower())
        bare = "".join(parts).removeprefix("qartod").removesuffix("test")
        if "gross" in bare and bare != "grossrange":  # Else it would pass for a store with no test.
            raise array.refuse(f"{array.name} names its tests in an unknown way")
        tests.append(_TESTS.get(bare) or "_".join(parts).removesuffix("_test") + "_test")
    return tuple(tests)

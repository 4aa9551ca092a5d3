"""Which of a store's arrays C2 needs, and whether their rows line up with its time axis."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from kpibook.model.metrics import CLIMATOLOGY, GROSS_RANGE
from kpibook.sources.faults import Remedy
from kpibook.sources.zarr.metadata import Array
from kpibook.sources.zarr.origin import StoreError

_VARIABLE = re.compile(r"(.+)_qartod_(executed|results)")
_TESTS = {"grossrange": GROSS_RANGE, "climatology": CLIMATOLOGY}


@dataclass(frozen=True)
class Parameter:
    """A measured quantity that has gross-range flags."""

    name: str
    tests: tuple[str, ...]
    """In the order of their digits. With no `executed`, the aggregate stands for gross range."""
    executed: Array | None
    results: Array | None
    bins: int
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
    """Raises a StoreError if one of them has no flags that can be trusted."""
    names = sorted({match[1] for key in arrays if (match := _VARIABLE.fullmatch(key))})
    return [found for name in names if (found := find_parameter(name, arrays))]


def find_parameter(name: str, arrays: Mapping[str, Array]) -> Parameter | None:
    time = find_time(arrays)
    executed, results = (
        array
        if (array := arrays.get(f"{name}_qartod_{kind}")) and _is_by_record(array, time)
        else None
        for kind in ("executed", "results")
    )
    main, tests = executed or results, _list_tests(executed) or _list_tests(results)
    if main is None or (tests and GROSS_RANGE not in tests):
        return None
    if executed and executed.shape is None:
        raise executed.refuse(f"the metadata of {executed.name} cannot be read")

    own_fault, fault = (find_misfit(it, time) if it else None for it in (executed, results))
    if executed and results and not (own_fault or fault) and executed.shape != results.shape:
        differs = StoreError(
            f"the two flag variables of {name} differ in bins", Remedy.TELL_KEEPERS
        )
        fits_values = name in arrays and arrays[name].shape == executed.shape
        own_fault, fault = (None, differs) if fits_values else (differs, None)
    is_torn = bool(own_fault or fault)
    if executed and tests and not own_fault:
        usable = None if fault else results
        return Parameter(name, tests, executed, usable, _count_bins(executed), fault, is_torn)
    if results and not fault:
        return Parameter(name, (GROSS_RANGE,), None, results, _count_bins(results), None, is_torn)
    raise own_fault or fault or main.refuse(f"{main.name} does not say which tests it holds")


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


def _is_by_record(array: Array, time: Array) -> bool:
    """One that is as long as time, on an axis of another name, is in doubt and not passed over."""
    return array.follows(time) or (array.shape or ())[:1] == time.shape


def _count_bins(array: Array) -> int:
    return math.prod((array.shape or ())[1:])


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

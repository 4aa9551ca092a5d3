"""Read the arguments of users' calls, and answer a wrong one with a sentence."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import wraps
from numbers import Real
from typing import ParamSpec, TypeVar

import numpy as np

from kpibook.config.settings import name_week, read_day
from kpibook.errors import UserError
from kpibook.weeks import week_of

Day = str | date
_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


class WeekLabel(str):
    """A Monday that names the week before it, even where a call expects a day."""

    __slots__ = ()


def choose_week(week: Day | None, day: Day | None) -> str | None:
    """The label that either argument means. A Monday ends a `week`, but as a `day` begins one."""
    if week is not None and day is not None:
        raise UserError("Give `week` or `day`, and not both.")
    if day is None:
        return None if week is None else name_week(week)
    return str(day) if isinstance(day, WeekLabel) else week_of(read_day(day))


def _is_names(value: object) -> bool:
    if isinstance(value, Mapping) or not isinstance(value, Collection):
        return False
    return all(isinstance(name, str) for name in value)


def _is_limits(value: object) -> bool:
    return all(
        isinstance(name, str)
        and isinstance(pair, tuple | list)
        and [isinstance(side, Real | None) for side in pair] == [True, True]
        for name, pair in (value.items() if isinstance(value, Mapping) else [("", value)])
    )


_SWITCH = (lambda value: isinstance(value, bool | np.bool_), "True or False")
_TEXT = (lambda value: isinstance(value, str), "text in quote marks")
_WANTED: dict[str, tuple[Callable[[object], bool], str]] = {
    "file": _TEXT,
    "lens": _TEXT,
    "limits": (_is_limits, "a low and a high number by parameter, as in {'ph': (6.9, 9)}"),
    "only": (_is_names, "an instrument or a list of them, as in ['*-CAMDS*', 'PHSENA101']"),
    "parameters": (_is_names, "a parameter's name or a list of them"),
    "row": _TEXT,
    "with_node": _SWITCH,
    "without_fixed": _SWITCH,
}
"""What each argument must be. Days, metrics and names are checked as they are looked up."""


def checked(call: Callable[_Arguments, _Answer]) -> Callable[_Arguments, _Answer]:
    """Make a call raise a UserError for an argument that is missing, unknown or of a wrong type."""
    signature = inspect.signature(call)
    names = ", ".join(name for name in signature.parameters if name != "self") or "no argument"

    @wraps(call)
    def check(*given: _Arguments.args, **named: _Arguments.kwargs) -> _Answer:
        try:
            signature.bind_partial(*given, **named)  # A misspelt name is the likelier fault.
            arguments = signature.bind(*given, **named).arguments
        except TypeError as error:
            raise UserError(f"`{call.__name__}`: {error}. It takes {names}.") from None
        for name, value in arguments.items():
            if name in _WANTED and value is not signature.parameters[name].default:
                is_right, wanted = _WANTED[name]
                if not is_right(value):
                    raise UserError(f"`{name}` must be {wanted}, and not {reprlib.repr(value)}.")
        return call(*given, **named)

    return check

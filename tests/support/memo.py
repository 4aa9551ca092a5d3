"""Remember what a few pure functions gave, since the tests' reports are so much alike.

pandas takes milliseconds however small a table is, and a build decodes and tabulates the same
ones many times. The real function still computes each distinct answer. Add none whose insides a
test replaces, since it would still give its old answers.
"""

from copy import copy
from functools import lru_cache

from kpibook.model.tables import Table
from kpibook.record import derive

_decode = lru_cache(maxsize=500)(Table.decode)


def decode(table, data, only=None, prefix=""):
    return _decode(table, bytes(data), only and tuple(only), prefix).copy()


def by_table(function):
    """For a function of one table, and of nothing else but plain values."""
    known = {}

    def remembered(table, *others):
        if len(table) > 1000:  # Its key would cost more than it saves.
            return function(table, *others)
        key = repr([list(table.columns), table.to_numpy(object).tolist(), others])
        if key not in known:
            known[key] = function(table, *others)
        return copy(known[key])

    return remembered


_TABULATING = {
    name: by_table(getattr(derive, name)) for name in ("tabulate_kpis", "rank_drivers", "summarise")
}


def install(monkeypatch):
    monkeypatch.setattr(Table, "decode", decode)
    for name, function in _TABULATING.items():
        monkeypatch.setattr(derive, name, function)

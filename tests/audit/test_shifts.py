import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpibook.audit.relabelled_weeks import find_own_monday
from kpibook.errors import UserError
from kpibook.weeks import weeks_between

WEEKS = weeks_between("2026-01-05", "2026-12-28")


def table(first, last, early=0, value=lambda number: number**2):
    return {("A", WEEKS[n - early]): value(n) for n in range(first, last)}


@given(st.lists(st.booleans(), min_size=2, max_size=6))
def test_in_a_chain_of_overlaps_exactly_the_early_tables_are_found(flags):
    tables = {str(n): table(2 + 5 * n, 17 + 5 * n, is_early) for n, is_early in enumerate(flags)}
    # If all are early, nothing shows it.
    wrong = set() if all(flags) else {str(n) for n, is_early in enumerate(flags) if is_early}
    assert find_own_monday("t.csv", tables).keys() == wrong


@pytest.mark.parametrize(
    "tables",
    [
        {"a": table(2, 20, 1, lambda _: 7), "b": table(2, 20, 0, lambda _: 7)},
        {"a": table(2, 20, 1, lambda n: n % 2), "b": table(2, 20, 0, lambda n: n % 2)},
        {"a": table(2, 7, 1), "b": table(2, 7)},
        {"a": table(2, 20), "b": table(2, 20, 0, lambda n: n**2 + 1)},
    ],
    ids=["steady", "alternating", "too short", "all late"],
)
def test_an_overlap_that_cannot_tell_moves_nothing(tables):
    assert find_own_monday("t.csv", tables) == {}


def test_labels_that_contradict_each_other_stop_the_import():
    tables = {"a": table(3, 20, 2), "b": table(3, 20, 1), "c": table(3, 20)}
    with pytest.raises(UserError, match=r"reports/b/t.csv cannot be placed"):
        find_own_monday("t.csv", tables)

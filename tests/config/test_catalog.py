import pytest

from kpibook.config.catalog import parse_catalog
from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.sources.catalog import fetch_catalog
from support.observatory import CTD
from support.servers import free_port


def test_the_real_catalog_has_112_instruments_and_81_stores(rca):
    stores = parse_catalog((rca / "catalog/sitesDictionary.csv").read_bytes()).stores
    assert (len(stores), sum(map(bool, stores.values()))) == (112, 81)


def test_the_real_merge_conflict_is_named(rca):
    data = (rca / "catalog/sitesDictionary.2026-05-13.merge-conflict.csv").read_bytes()
    with pytest.raises(UserError, match=r"catalog:1: .*merge-conflict markers"):
        parse_catalog(data)


def test_columns_are_read_by_name_and_literal_quotes_are_dropped():
    assert parse_catalog(f'zarrFile,x,refDes\n"""s""",1,{CTD}\n'.encode()).stores == {CTD: "s"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (f"{CTD},a\n{CTD},b", ":3: .* is on line 2 too"),
        ("SY01-CTD,a", ":2: refDes 'SY01-CTD' is malformed"),
        (f"{CTD},../other", ":2: zarrFile '../other' is not the name of a store"),
        ("", "lists no instrument"),
    ],
)
def test_a_broken_catalog_is_refused(rows, message):
    with pytest.raises(UserError, match=message):
        parse_catalog(f"refDes,zarrFile\n{rows}\n".encode())


def test_an_unreachable_catalog_is_one_message_with_no_secret():
    with pytest.raises(UserError, match=r"from 127.0.0.1 \(could not connect\)") as error:
        fetch_catalog(Settings(sites=f"http://127.0.0.1:{free_port()}/c.csv?token=hunter2"))
    assert "hunter2" not in str(error.value)

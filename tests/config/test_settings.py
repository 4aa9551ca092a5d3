from datetime import date
from pathlib import Path

import pytest

from kpibook.bundled import ROOT
from kpibook.config.settings import Destination, Settings, load_settings
from kpibook.errors import UserError


def load(text, **overrides):
    Path("config").mkdir(exist_ok=True)
    Path("config/config.yaml").write_text(text)
    return load_settings(overrides)


@pytest.mark.parametrize("value", [20260625, "2026-06-25", date(2026, 6, 25)])
def test_a_date_may_arrive_as_any_type(value):
    assert load("date: 2020-01-01", date=value).date == date(2026, 6, 25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\narchve_url: x", r"config.yaml:2: unknown key 'archve_url'. Did you mean archive_url"),
        ("date: 2026-13-01", r"config.yaml:1: date '2026-13-01' is not a date"),
        ("connections: 0", r"config.yaml:1: connections: .* greater than or equal to 1"),
        ("date: 2026-01-01\ndate: 2026-01-02", r"config.yaml:2: date is set on line 1 too"),
        ("ignore:\n  - *.tmp", r"config.yaml:2: not valid YAML"),
        ("sites: http://127.0.0.1:abc/x.csv", r"config.yaml:1: sites is not a URL"),
        ("date: 26-08-03", r"config.yaml:1: date '26-08-03' could be 2026-08-03 or 2003-08-26"),
        pytest.param("\nignore: " + "[" * 100_000, r"config.yaml:2: it nests over 20", id="deep"),
        ("ignore: &a [*a]", r"config.yaml:1: it holds over 20,000 values"),
        pytest.param(
            "date: [&a0 [1]" + "".join(f", &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12)) + "]",
            r"config.yaml:1: it holds over 20,000 values",
            id="aliases",
        ),
        ("period: q3", r"config.yaml:1: period 'q3' is not a period"),
        ("lenses:\n  ../up: ['*']", r"config.yaml:1: lenses.* must be letters"),
        ("archive_url: ftp://me:hunter2@x", r"config.yaml:1: archive_url is not a URL"),
    ],
)
def test_a_wrong_setting_is_named_by_line(text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_own_paths_add_to_the_d1000_path():
    paths = load("path_overrides: {a-b-c-d: x/y}").path_overrides
    assert paths == {
        "A-B-C-D": "x/y",
        "RS03INT1-MJ03C-07-D1000A301": "RS03INT1/MJ03C/RASFLA301_D1000",
    }


def test_the_reference_says_of_each_key_what_the_model_says():
    reference = (ROOT / "config/README.md").read_text()
    for model in (Settings, Destination):
        for name, field in model.model_fields.items():
            row = next(line for line in reference.splitlines() if line.startswith(f"| `{name}` |"))
            assert " ".join(field.description.split()) in row

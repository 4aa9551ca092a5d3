"""`config/config.yaml`: one model gives the defaults, the checks and the reference page."""

import datetime as dt
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kpibook.config.locations import OFF, SERVICES, STATIONS, HttpUrl, Location, Service, Stations
from kpibook.config.settings_file import read_settings_file
from kpibook.config.sheet import suggest
from kpibook.config.values import DateReader, parse_pattern, parse_refdes
from kpibook.errors import UserError, raise_all
from kpibook.model.layout import DATE_STAMPS, DATED_FOLDERS
from kpibook.model.metrics import METRICS
from kpibook.model.workspace import CONFIG, Workspace
from kpibook.weeks import Period, today, week_of

FILE = CONFIG / "config.yaml"
LOCATIONS = ("sites", "archive_url", "zarr_url", "s3_endpoint", *SERVICES)
PRIVATE = (*LOCATIONS, "dask_scheduler", "results_dir")
"""These may hold a secret or a local path, so no shell line or kept notebook shows them."""
PRIVATE_VARIABLE = "KPIBOOK_LOCATIONS"
"""This variable gives those settings to a job. All else reaches it as parameters."""
NOT_RECORDED = "(not recorded)"
RECORDED = [
    *("date", "start", "end", "period", "decompose", "allow_incomplete", "accept_removals"),
    *("ignore", "path_overrides", "connections", "timeout_seconds"),
    *("synthetic", "year_start_month"),
]
"""The settings that bear on a report. Each capture adds those that it was read with."""
WITNESS_NAMES = ("nereus", "mustang", "annotations", "limits")
READABLE = (
    "baseline",
    *dict.fromkeys(metric.source for metric in METRICS.values()),
    *WITNESS_NAMES,
)
CATALOG_URL = (
    "https://raw.githubusercontent.com/OOI-CabledArray/rca-data-tools/main/"
    "rca_data_tools/qaqc/params/sitesDictionary.csv"
)


def parse_day(value: object) -> dt.date:
    """YAML hands over a date object, `--config` an integer, a flag a string."""
    dates, text = DateReader(), str(value).strip()
    day = dates(text)
    if doubt := dates.doubt_year(text):
        raise ValueError(doubt)
    if not 2001 <= day.year <= 2098:
        raise ValueError("is outside the years 2001 to 2098.")
    return day


def read_day(value: object) -> dt.date:
    """Parse the date in an argument, where the fault is the whole message."""
    try:
        return parse_day(value)
    except ValueError as error:
        raise UserError(f"'{value}' {error}") from None


def name_week(day: str | dt.date) -> str:
    """A Monday is a label. Any other day names the week that holds it."""
    when = read_day(day)
    return when.isoformat() if when.weekday() == 0 else week_of(when)


def read_period(text: str, year_start: int = 10) -> Period | None:
    """The period of this name. It is None for a date, a path or NAME/REVISION."""
    is_period = re.fullmatch(r"all|fy[^/@]*|\d{4}-\d\d", text.strip(), re.IGNORECASE)
    return Period.parse(text, year_start) if is_period else None


def read_name(value: object) -> str:
    """The name of a report: a date, or else a period."""
    period = read_period(text := str(value).strip())
    return period.name if period else read_day(text).isoformat()


def _period(value: object) -> str:
    try:
        return Period.parse(str(value)).name
    except UserError:
        raise ValueError("is not a period. Write 2026-06, fy-2026-q3, fy-2026 or all.") from None


def _folder(path: Path) -> Path:
    if "{" in str(path) or "}" in str(path):
        raise ValueError("holds a brace, which Snakemake takes for a wildcard. Choose another.")
    return Path(os.path.expanduser(path))


def _archive_path(path: str) -> str:
    if not re.fullmatch(r"/?\w[-\w. ]*(/\w[-\w. ]*)*/?", path):
        raise ValueError("is not a folder below archive_url, such as RS03INT1/MJ03C/NAME.")
    return path.strip("/")


def _lens_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][-\w]*", name, re.ASCII):
        raise ValueError("must be letters, digits, - and _ only.")
    if re.fullmatch(r"all|array|(site|class)-.*", name.lower()):
        raise ValueError("is kept for the built-in lenses. Choose another name.")
    return name.lower()


def _readable(name: str) -> str:
    if name.lower() not in READABLE:
        raise ValueError(f"is not one of {', '.join(READABLE)}.")
    return name.lower()


def _metric(name: str) -> str:
    for metric in METRICS.values():
        if name.lower() in (metric.name, metric.code.lower()):
            return metric.name
    raise ValueError(f"is not one of {', '.join(METRICS)}.")


def _each_metric_once(levels: object) -> object:
    names = [str(name).lower() for name in levels] if isinstance(levels, dict) else []
    for metric in METRICS.values():
        if names.count(metric.name) + names.count(metric.code.lower()) > 1:
            raise ValueError(f"names {metric.code} twice. Keep one of the two.")
    return levels


def _percent(value: object) -> float:
    with suppress(ValueError):
        if 1 < (percent := float(str(value).strip().removesuffix("%"))) <= 100:
            return percent
    raise ValueError("is not a percent above 1 and up to 100, such as 95.")


def _lower(value: object) -> str:
    return str(value).strip().lower()


_BRACKETED = r"^\s*\[((?:\[[^][]*]|[^][])*)]\s*$"


def _listed(value: object) -> object:
    """`papermill -p` and a hand-typed line give a list as one string, with or without brackets."""
    if not isinstance(value, str):
        return value
    items = re.findall(r"(?:\[[^]]*]|[^,;])+", re.sub(_BRACKETED, r"\1", value))
    return [bare for item in items if (bare := item.strip(" '\""))]


Readable = Annotated[str, AfterValidator(_readable)]
Percent = Annotated[float, BeforeValidator(_percent)]
Day = Annotated[dt.date, BeforeValidator(parse_day)]
Patterns = Annotated[list[Annotated[str, AfterValidator(parse_pattern)]], BeforeValidator(_listed)]


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, str_strip_whitespace=True
    )


class Destination(Model):
    """A folder or a bucket that kpibook writes to."""

    url: Location
    """A folder, or `s3://BUCKET/PREFIX`."""
    endpoint: HttpUrl | None = None
    """The S3 server, if it is not AWS."""
    region: str = "us-west-2"
    """The bucket's region."""
    profile: str | None = None
    """A named profile in the AWS credentials file."""
    access_key_env: str | None = None
    """The name of the environment variable that holds the access key id."""
    secret_key_env: str | None = None
    """The name of the environment variable that holds the secret key."""
    session_token_env: str | None = None
    """The name of the environment variable that holds a session token, if the pair needs one."""


class Settings(Model):
    date: Day | None = None
    """The report's date. Unset: today in UTC."""
    start: Day | None = None
    """The window's first day. Unset: as captured, else the first of the month three months before `date`."""  # noqa: E501
    end: Day | None = None
    """The window's last day, included. Unset: as captured, else `date`."""
    period: Annotated[str, BeforeValidator(_period)] | None = None
    """Build this period instead of a dated report."""
    decompose: bool | None = None
    """Add the column `pct_climatology`. Unset: as in the date's last build, or else off."""
    refresh: bool = False
    """Read the sources again."""
    may_read: Annotated[list[Readable], BeforeValidator(_listed)] = list(READABLE)
    """The sources and witnesses that a run may read when it needs to."""
    allow_incomplete: bool = False
    """Seal what there is, and exit with 0, even if a source is down."""
    accept_removals: bool = False
    """Accept, and record, that a source has lost data or the catalog has lost instruments."""
    sites: Location = CATALOG_URL
    """The catalog: an HTTP(S) URL or a file."""
    archive_url: HttpUrl = "https://rawdata.oceanobservatories.org/files/"
    """The raw archive."""
    zarr_url: Location = "s3://ooi-data"
    """Where the zarr stores are: S3 (read anonymously), HTTP(S) or a folder."""
    s3_endpoint: HttpUrl | None = None
    """The S3 server of `zarr_url`, if it is not AWS."""
    s3_region: str = "us-west-2"
    """The region of `zarr_url`."""
    nereus_url: Service | None = None
    """Nereus's list of statuses: an HTTP(S) URL or a file. `null` turns it off."""
    mustang_url: Service | None = None
    """MUSTANG's query service: an HTTP(S) URL, or a file with a reply. `null` turns it off."""
    qc_lookup_url: Service | None = None
    """The folder of OOI's QARTOD limits: an HTTP(S) URL or a local one. `null` turns it off."""
    stations: Stations = STATIONS
    """Each instrument's EarthScope station, by refDes or its last part. Yours add to the defaults."""  # noqa: E501
    path_overrides: dict[
        Annotated[str, AfterValidator(parse_refdes)], Annotated[str, AfterValidator(_archive_path)]
    ] = {"RS03INT1-MJ03C-07-D1000A301": "RS03INT1/MJ03C/RASFLA301_D1000"}
    """Archive folders that are not `SUBSITE/NODE/CODE`, by refDes. Yours add to the default."""
    ignore: Annotated[list[str], BeforeValidator(_listed)] = ["*.part"]
    """Globs of file names that do not count as delivered."""
    connections: int = Field(default=16, ge=1, le=64)
    """Connections to the archive at once. It is a shared server."""
    timeout_seconds: float = Field(default=15, gt=0, le=600)
    """How long a source may stay silent before a request fails."""
    dask_scheduler: str | None = None
    """The address of a dask.distributed scheduler. Unset: the scan runs on local threads."""
    results_dir: Annotated[Path, AfterValidator(_folder)] = Path("results")
    """Where results go."""
    synthetic: bool = False
    """Mark what is captured from now on as synthetic, on every page and picture."""
    year_start_month: int = Field(default=10, ge=1, le=12)
    """The first month of the programme year."""
    lenses: dict[Annotated[str, AfterValidator(_lens_name)], Patterns] = {}
    """Your own sets of instruments: a name and its globs."""
    targets: Annotated[
        dict[Annotated[str, AfterValidator(_metric)], Percent], BeforeValidator(_each_metric_once)
    ] = {}
    """The level at which each metric is meant to end a period, such as `{technical: 95}`."""
    shadow: bool = False
    """Build and seal reports, but let neither `publish` nor the API hand them out."""
    publish: Destination | None = None
    """Where `kpibook publish` puts the static site."""
    public_url: HttpUrl | None = None
    """The URL at which readers reach that site."""
    archives: list[Destination] = []
    """The two independent places that keep copies of every packet."""
    webhook_format: (
        Annotated[Literal["plain", "slack", "teams"], BeforeValidator(_lower)] | None
    ) = None
    """What the webhook's receiver takes. Unset: `slack` or `teams` on their own hosts, else `plain`."""  # noqa: E501
    max_report_age_days: int = Field(default=40, ge=1)
    """`kpibook health` fails when the last report is older than this."""

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.results_dir)

    def choose_report(self, given: Collection[str]) -> str:
        """The report to build. A date `given` on the command line beats the file's period."""
        wants_date = "date" in given and "period" not in given
        return self.period if self.period and not wants_date else self.day

    @property
    def day(self) -> str:
        return str(self.date or today())

    def is_own(self, key: str) -> bool:
        """Whether a location is not the default."""
        value, default = getattr(self, key), Settings.model_fields[key].default
        return str(value).rstrip("/") != str(default).rstrip("/")

    def locate(self, service: str) -> str | None:
        """A service that is unset is the public one, unless the sources are a mirror or a test."""
        if (value := getattr(self, service)) is not None:
            return None if value == OFF else str(value)
        is_ooi = not any(map(self.is_own, ("archive_url", "zarr_url", "s3_endpoint")))
        return SERVICES[service] if is_ooi else None

    def export(self, *keys: str) -> dict[str, Any]:
        """These settings as JSON values, in that order."""
        values = self.model_dump(mode="json", include=set(keys))
        return {key: values[key] for key in keys}

    def disclose(self, *keys: str) -> dict[str, Any]:
        """These settings, for keeping. A location is told only if it is OOI's public one."""
        return {
            key: NOT_RECORDED if key in LOCATIONS and self.is_own(key) else value
            for key, value in self.export(*keys).items()
        }


def load_settings(overrides: Mapping[str, Any] | None = None, path: Path = FILE) -> Settings:
    """The defaults, then the file, then `overrides` from the command line."""
    values, lines = read_settings_file(path) if path.is_file() else ({}, {})
    values, given = _drop_unset(values), _drop_unset(overrides or {})
    try:
        settings = Settings.model_validate(values | given)
    except ValidationError as error:
        problems = []
        for detail in error.errors():
            key = str(detail["loc"][0])
            where = "command line" if key in given else f"{path}:{lines[key]}"
            problems.append(f"{where}: {_describe(detail)}")
        raise_all(problems)
    added = ("path_overrides", "stations")
    return settings.model_copy(
        update={key: Settings.model_fields[key].default | getattr(settings, key) for key in added}
    )


def _drop_unset(values: Mapping[str, Any]) -> dict[str, Any]:
    """`null` turns a service off. For any other key it means the default."""
    kept = (key for key in values if values[key] is not None or key in SERVICES)
    return {str(key): OFF if values[key] is None else values[key] for key in kept}


def _describe(detail: Mapping[str, Any]) -> str:
    name = ".".join(str(part) for part in detail["loc"] if part != "[key]")
    if detail["type"] == "extra_forbidden":
        model = Settings if len(detail["loc"]) == 1 else Destination
        hint = suggest(str(detail["loc"][-1]), model.model_fields)
        return f"unknown key '{name}'.{hint or ' The keys are listed in config/README.md.'}"
    if detail["type"] == "dict_type":
        return f"{name} needs a name for each value, as in {{name: value}}. See config/README.md."
    if detail["type"] != "value_error":
        return f"{name}: {detail['msg']}."
    # A URL may hold a secret, so it is not repeated.
    shown = "" if "://" in str(detail["input"]) else f" '{detail['input']}'"
    return f"{name}{shown} {detail['ctx']['error']}"


class Options(BaseModel):
    """The settings and the archive's layout that a report's tables were derived with."""

    model_config = ConfigDict(frozen=True)

    ignore: list[str] = []
    decompose: bool = False
    date_stamps: tuple[str, ...] = DATE_STAMPS
    dated_folders: tuple[str, ...] = DATED_FOLDERS

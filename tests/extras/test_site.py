import shutil
import uuid
from pathlib import Path

import pytest

from kpibook.config.settings import Destination
from kpibook.errors import UserError
from kpibook.extras.backup.targets import Target, open_target
from kpibook.extras.demo.archive import Handler
from support.observatory import DATE
from support.quick import build, find_packet
from support.reports import snapshot
from support.servers import serving
from support.steps import mark_failed

KEYS = {"access_key_env": "TEST_KEY", "secret_key_env": "TEST_SECRET"}


@pytest.fixture
def bucket(s3, site, monkeypatch):
    name = f"site-{uuid.uuid4().hex}"
    s3.create_bucket(Bucket=name)
    monkeypatch.setenv("TEST_KEY", "key")
    monkeypatch.setenv("TEST_SECRET", "secret")
    endpoint = s3.meta.endpoint_url
    site.configure(
        publish={"url": f"s3://{name}/kpi", "endpoint": endpoint, **KEYS},
        public_url=f"{endpoint}/{name}/kpi",
    )
    return name


def test_a_bucket_gets_types_and_caching_and_only_what_it_lacks(sealed, bucket, s3, kpibook):
    revision = f"published/{DATE}/{sealed.name}"
    kpibook("publish")
    forever = "public, max-age=31536000, immutable"
    for key, expected in {
        "published/manifest.json": ("application/json", "no-cache"),
        "index.html": ("text/html; charset=utf-8", "no-cache"),
        f"{revision}.zip": ("application/zip", forever),
        f"{revision}/data/kpi.csv": ("text/csv; charset=utf-8", forever),
    }.items():
        head = s3.head_object(Bucket=bucket, Key=f"kpi/{key}")
        assert (head["ContentType"], head["CacheControl"]) == expected
    assert "0 files uploaded" in kpibook("publish")
    s3.delete_object(Bucket=bucket, Key=f"kpi/{revision}.zip")
    assert "1 file uploaded" in kpibook("publish")


def test_a_file_in_a_bucket_is_read_only_up_to_a_limit(bucket, s3, monkeypatch):
    monkeypatch.setattr("kpibook.extras.backup.targets.MAX_OBJECT_BYTES", 3)
    s3.put_object(Bucket=bucket, Key="big", Body=b"four")
    place = Destination(url=f"s3://{bucket}", endpoint=s3.meta.endpoint_url, **KEYS)
    with pytest.raises(UserError, match="big is over the limit"):
        open_target("the site", place).get("big")


def test_the_public_check_reads_only_up_to_a_limit(sealed, kpibook):
    class Endless(Handler):
        def do_GET(self):
            self.reply(200, **{"Content-Length": str(2**40), "Connection": "close"})

    Path("results/index.html").touch()
    with serving(Endless) as url:
        assert "manifest.json (the page is over the limit" in kpibook("check-site", url, status=1)


@pytest.mark.long
def test_the_public_check_fails_until_strangers_get_the_sealed_bytes(sealed, bucket, s3, kpibook):
    revision = f"published/{DATE}/{sealed.name}"
    kpibook("publish")
    assert "manifest.json (HTTP 403)" in kpibook("check-site", status=1)
    for entry in s3.list_objects_v2(Bucket=bucket)["Contents"]:
        s3.put_object_acl(Bucket=bucket, Key=entry["Key"], ACL="public-read")
    assert "with no credentials" in kpibook("check-site")
    s3.put_object(Bucket=bucket, Key=f"kpi/{revision}/data/kpi.csv", Body=b"x", ACL="public-read")
    assert "kpi.csv (other bytes)" in kpibook("check-site", status=1)
    assert "1 file uploaded" in kpibook("publish", "--recheck")


@pytest.mark.parametrize(
    "name", ["kpi.csv", ".zip", "technical.json", "index.html", "manifest.json"]
)
def test_a_write_that_does_not_read_back_leaves_readers_on_the_previous_manifest(
    share, kpibook, monkeypatch, name
):
    def publish_and_revise():
        kpibook("publish", "www")
        mark_failed()

    share(build, publish_and_revise)
    previous, write = Path("www/published/manifest.json").read_bytes(), Target._write
    with monkeypatch.context() as patch:
        patch.setattr(
            Target, "_write", lambda self, key, *rest: key.endswith(name) or write(self, key, *rest)
        )
        assert "did not read back" in kpibook("publish", "www", status=1)
    assert Path("www/published/manifest.json").read_bytes() == previous
    kpibook("publish", "www")
    shutil.rmtree("results/published/journal")  # The site has the manifest in its place.
    assert snapshot(Path("www/published")) == snapshot(Path("results/published"))
    assert find_packet(DATE).name in Path("www/index.html").read_text()


def test_a_damaged_revision_is_not_published(sealed, kpibook):
    (sealed / "data/kpi.csv").write_text("edited")
    assert "data/kpi.csv does not match its checksum" in kpibook("publish", "www", status=1)
    assert not list(Path("www").rglob("kpi.csv"))
    assert not Path("www/published/manifest.json").exists()


def test_a_fresh_results_folder_cannot_unlist_what_is_published(sealed, kpibook):
    kpibook("publish", "www")
    shutil.rmtree("results")
    build("2026-08-04")
    assert "kpibook recover" in kpibook("publish", "www", status=1)


def test_somebody_elses_site_is_not_overwritten(sealed, kpibook):
    Path("www").mkdir()
    Path("www/index.html").write_text("mine")
    kpibook("publish", "www", status=1)
    assert Path("www/index.html").read_text() == "mine"


def test_shadow_declines(sealed, site, kpibook):
    site.configure(shadow=True)
    assert "`shadow` is on" in kpibook("publish", "www", status=1)
    assert not Path("www").exists()

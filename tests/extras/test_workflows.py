"""The GitHub Actions workflows: their schema, and their shell steps against the demo."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from kpibook.bundled import ROOT
from kpibook.extras.demo.archive import serve
from kpibook.extras.demo.observatory import build_archive
from support.commands import environment, shell

WORKFLOWS = ROOT / ".github/workflows"


def run_job(name, job, folder, **variables):
    """Run each step that is a script, but for the install. `${{ }}` values are empty."""
    workflow = yaml.safe_load((WORKFLOWS / f"{name}.yml").read_text())
    for step in workflow["jobs"][job]["steps"]:
        if "run" in step and step["name"] != "Install":
            own = workflow["env"] | dict.fromkeys(step.get("env", ()), "") | variables
            own["PATH"] = f"{Path('fakes').resolve()}:{environment()['PATH']}"
            shell("bash", "-e", "-c", step["run"], cwd=folder, **own)


def fake(name, script):
    Path("fakes").mkdir(exist_ok=True)
    Path("fakes", name).write_text(f"#!/bin/sh\n{script}\n")
    Path("fakes", name).chmod(0o755)


def test_the_workflows_fit_githubs_schema_and_keep_expressions_out_of_scripts():
    shell("check-jsonschema", "--builtin-schema", "vendor.github-workflows", *WORKFLOWS.iterdir())
    for path in WORKFLOWS.iterdir():
        jobs = yaml.safe_load(path.read_text())["jobs"].values()
        assert not [step for job in jobs for step in job["steps"] if "${{" in step.get("run", "")]


@pytest.mark.parametrize(
    ("event", "day", "due"),
    [("schedule", "07", True), ("schedule", "08", False), ("workflow_dispatch", "20", True)],
)
def test_the_schedule_runs_on_the_first_monday_only(event, day, due):
    fake("date", f"echo {day}")
    run_job("monthly", "when", ".", GITHUB_EVENT_NAME=event, GITHUB_OUTPUT="output")
    assert Path("output").exists() == due


def test_the_steps_commit_a_report_record_maintenance_and_open_a_pull_request(
    demo, tmp_path, monkeypatch
):
    shutil.copytree(demo, "work")
    fake("gh", f'echo "$@" > {tmp_path}/request; cat "$6" >> {tmp_path}/request')
    # Periods are built in other tests. Seven of them here would take a minute.
    real = shutil.which("kpibook", path=environment()["PATH"])
    fake("kpibook", f'[ "$1" = period ] && set -- period --dry-run; exec {real} "$@"')
    author = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    shell("git", "init", "--bare", "--initial-branch", "main", "origin")
    with serve(build_archive()) as url:
        config = Path("work/config/config.yaml")
        extra = "archives: [{url: ../one}, {url: ../two}]\nmax_report_age_days: 99999\n"
        config.write_text(re.sub("http://.*", url, config.read_text()) + extra)
        for command in (
            ["init", "--initial-branch", "main"],
            ["add", "config", ".git*"],
            ["commit", "-m", "Start"],
            ["remote", "add", "origin", tmp_path / "origin"],
            ["push", "-u", "origin", "main"],
        ):
            shell(*author, *command, cwd="work")
        run_job("monthly", "report", "work", DATE="2026-08-03")
        run_job("maintain", "maintain", "work")
        run_job(
            "refresh-baseline",
            "baseline",
            "work",
            END="2026-04-05",
            RUNNER_TEMP=str(tmp_path),
            GITHUB_RUN_ID="7",
        )
    log = shell("git", "log", "--format=%s", "baseline-7", cwd="origin").splitlines()
    assert log == ["Refresh the baseline", "Record maintenance", "Add the monthly report", "Start"]
    assert "results/published/manifest.json" in shell("git", "ls-tree", "-r", "main", cwd="origin")
    assert "| refDes | before | after |" in Path("request").read_text()
    assert "C1 Technical: reported" in Path("request").read_text()

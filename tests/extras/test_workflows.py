"""The GitHub Actions workflows: their schema, and their shell steps against the demo."""

import re
import shutil
from pathlib import Path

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


def test_the_steps_call_update_and_open_a_pull_request(demo, tmp_path, monkeypatch):
    shutil.copytree(demo, "work")
    fake("gh", f'echo "$@" > {tmp_path}/request; cat "$6" >> {tmp_path}/request')
    # `update` has tests of its own, and would take a minute here to build the demo's periods.
    fake("kpibook", f'echo "$@" >> {tmp_path}/calls')
    author = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    shell("git", "init", "--bare", "--initial-branch", "main", "origin")
    with serve(build_archive()) as url:
        config = Path("work/config/config.yaml")
        config.write_text(re.sub("http://.*", url, config.read_text()))
        for command in (
            ["init", "--initial-branch", "main"],
            ["add", "config", ".git*"],
            ["commit", "-m", "Start"],
            ["remote", "add", "origin", tmp_path / "origin"],
            ["push", "-u", "origin", "main"],
        ):
            shell(*author, *command, cwd="work")
        run_job("update", "update", "work")
        run_job("update", "update", "work", DATE="2026-08-03")
        run_job(
            "refresh-baseline",
            "baseline",
            "work",
            END="2026-04-05",
            RUNNER_TEMP=str(tmp_path),
            GITHUB_RUN_ID="7",
        )
    log = shell("git", "log", "--format=%s", "baseline-7", cwd="origin").splitlines()
    assert log == ["Refresh the baseline", "Start"]
    assert Path("calls").read_text() == "update --push\nupdate --push --date 2026-08-03\n"
    assert "| refDes | before | after |" in Path("request").read_text()
    assert "C1 Technical: reported" in Path("request").read_text()

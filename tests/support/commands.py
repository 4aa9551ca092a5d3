"""Run the installed commands, in processes of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def environment(**extra):
    clean = {name: it for name, it in os.environ.items() if not name.startswith("KPIBOOK")}
    return clean | {"PATH": f"{BIN}:{os.environ['PATH']}"} | extra


def shell(*command, status=0, cwd=None, stdin="", **variables):
    """Run an installed command as a user would. Gives all that it printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment(**variables),
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout
    return done.stdout


def would_run(*arguments, **options):
    """The rules that Snakemake's dry run lists, but for the target."""
    printed = shell("snakemake", "--cores", "all", "--dry-run", *arguments, **options)
    return set(re.findall(r"^(?:local)?rule (\w+):", printed, re.MULTILINE)) - {"all", "everything"}

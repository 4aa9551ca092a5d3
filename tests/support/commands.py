"""Run the installed commands, in processes of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def environment(**extra):
    """Commands share the tests' warm process. With `KPIBOOK_WARM=None` they start their own."""
    variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "KPIBOOK_LOCATIONS": None}
    return {name: value for name, value in (variables | extra).items() if value is not None}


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


def list_planned(printed):
    """The rules that Snakemake's dry run lists, but for the target."""
    return set(re.findall(r"^(?:local)?rule (\w+):", printed, re.MULTILINE)) - {"all", "everything"}

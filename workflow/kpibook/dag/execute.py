"""Execute a notebook with papermill."""

import logging
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.manager import KernelManager
from nbclient.exceptions import DeadKernelError

from kpibook.errors import UserError
from kpibook.files import write_atomic


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except ValueError:
        raise UserError(f"{path} is not a valid notebook. Restore it from git.") from None


def choose_parameters(template: Path, offered: Mapping[str, object]) -> dict[str, object]:
    """Those that the template declares. papermill would only warn of a misspelt one."""
    declared = papermill.inspect_notebook(str(template))
    if (
        unknown := [name for name in declared if name not in offered]
        or {"report"} - declared.keys()
    ):
        raise UserError(
            f"{template}: the parameters cell is wrong about '{min(unknown)}'. It must declare "
            f"report, and may declare {', '.join(offered)}."
        )
    return {name: offered[name] for name in declared}


def execute(
    kernel: KernelManager,
    template: Path,
    target: Path,
    parameters: Mapping[str, object],
    redact: Callable[[str], str],
) -> tuple[Any, str | None]:
    """Leave the executed notebook at `target`. Gives it, and the message of its failure if any."""
    target.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    failure = None
    try:
        papermill.execute_notebook(
            read_notebook(template),
            target,
            dict(parameters),
            kernel_name="python3",
            progress_bar=False,
            stderr_file=sys.stderr,
            km=kernel,
        )
    except papermill.PapermillExecutionError as error:
        failure = error.evalue
        if error.traceback != failure.splitlines():  # Only a UserError shows just that.
            failure = f"{template.stem} failed with {error.ename}: {failure}\nSee {target}."
    except DeadKernelError:
        failure = f"The kernel of {template.stem} died, most often for want of memory."
    notebook = read_notebook(target)
    _clean(notebook, redact)
    write_atomic(target, (nbformat.writes(notebook) + "\n").encode())
    return notebook, failure


def _clean(notebook: Any, redact: Callable[[str], str]) -> None:
    for key in ("input_path", "output_path"):
        notebook.metadata.papermill.pop(key, None)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        # HTML is left alone: it is made from the tables, and holds people's notes as written.
        for holder in (output, output.get("data", {})):
            texts = [key for key in ("text", "evalue", "text/plain") if key in holder]
            holder.update({key: redact(holder[key]) for key in texts})
        if "traceback" in output:
            output.traceback = list(map(redact, output.traceback))

"""Execute a notebook with papermill."""

import ast
import logging
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kpibook.errors import UserError, describe_exit
from kpibook.runner.kernel import read_exit_status, start_kernel
from kpibook.runner.startup import trim_overhead


def execute(
    template: Path, parameters: Mapping[str, object], temporary: Path
) -> tuple[Any, str | None]:
    """The executed notebook, and the message of its failure if it failed."""
    with start_kernel(temporary) as kernel:
        # These take a second to import, which the kernel needs too.
        trim_overhead()
        # Where black is installed, papermill loads it only to lay out the parameters.
        sys.modules.setdefault("black", None)  # type: ignore[arg-type]
        import papermill
        from nbclient.exceptions import DeadKernelError

        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        path, failure = temporary / template.name, None
        try:
            papermill.execute_notebook(
                _read(template),
                path,
                complete_parameters(template, parameters),
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                stderr_file=sys.stderr,
                km=kernel,
            )
        except papermill.PapermillExecutionError as error:
            failure = error.evalue
            if error.ename != UserError.__name__:
                failure = f"{template.stem} failed with {error.ename}: {failure}\n"
                failure += "Its executed notebook has the traceback."
        except KeyboardInterrupt:  # The job can still keep a capture that was just made.
            failure = "Interrupted. Run it again to go on."
        except DeadKernelError:
            failure = f"The kernel of {template.stem} {describe_exit(read_exit_status(kernel))}."
    return _read(path if path.exists() else template), failure  # papermill saves only at its end.


def _read(path: Path) -> Any:
    import nbformat

    try:
        return nbformat.read(path, as_version=4)
    except ValueError:
        raise UserError(f"{path} is not a valid notebook. Restore it from git.") from None


def complete_parameters(template: Path, given: Mapping[str, object]) -> dict[str, object]:
    """With the template's defaults for the rest. papermill would only warn of a misspelt one."""
    import papermill

    declared = papermill.inspect_notebook(str(template))
    if unknown := [name for name in given if name not in declared]:
        raise UserError(
            f"{template}: the parameters cell lacks '{unknown[0]}'. Restore it from git."
        )
    return {name: given.get(name, ast.literal_eval(it["default"])) for name, it in declared.items()}


def encode_notebook(notebook: Any, redact: Callable[[str], str]) -> bytes:
    """Make it fit to keep: with no local path, and only the parameters cell that counted."""
    import nbformat

    for key in ("input_path", "output_path"):
        notebook.metadata.get("papermill", {}).pop(key, None)
    notebook.cells = [
        it for it in notebook.cells if "parameters" not in it.metadata.get("tags", ())
    ]
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.metadata.tags = ["parameters"]
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        # HTML is left alone: it is made from the tables, and holds people's notes as written.
        for holder in (output, output.get("data", {})):
            texts = [key for key in ("text", "evalue", "text/plain") if key in holder]
            holder.update({key: redact(holder[key]) for key in texts})
        if "traceback" in output:
            output.traceback = list(map(redact, output.traceback))
    return str(nbformat.writes(notebook) + "\n").encode()

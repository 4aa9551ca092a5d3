"""Execute a notebook with papermill, on a kernel of the interpreter that is running."""

import ast
import logging
import math
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any, cast

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from kpibook.errors import UserError, describe_exit
from kpibook.runner.relay import KERNEL
from kpibook.runner.startup import choose_socket_folder, make_plain_environment, trim_overhead

_BY_HAND_ONLY = "# Only for a run by hand. A job reads a source with its ticket."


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
            status = cast(Any, kernel.provisioner).process.wait()
            failure = f"The kernel of {template.stem} {describe_exit(status)}."
    return _read(path if path.exists() else template), failure  # papermill saves only at its end.


def _read(path: Path) -> Any:
    import nbformat

    try:
        return nbformat.read(path, as_version=4)
    except ValueError:
        raise UserError(f"{path} is not a valid notebook. Restore it from git.") from None


def complete_parameters(template: Path, given: Mapping[str, object]) -> dict[str, object]:
    """Add the template's defaults, and refuse a misspelt name, of which papermill only warns."""
    import papermill

    declared = papermill.inspect_notebook(str(template))
    if unknown := [name for name in given if name not in declared]:
        raise UserError(
            f"{template}: the parameters cell lacks '{unknown[0]}'. Restore it from git."
        )
    return {
        name: given.get(name, ast.literal_eval(declaration["default"]))
        for name, declaration in declared.items()
    }


def encode_notebook(notebook: Any, redact: Callable[[str], str]) -> bytes:
    """A notebook that is fit to keep: with no local path, and only the parameters that counted."""
    import nbformat

    for key in ("input_path", "output_path"):
        notebook.metadata.get("papermill", {}).pop(key, None)
    notebook.cells = [
        cell for cell in notebook.cells if "parameters" not in cell.metadata.get("tags", ())
    ]
    for cell in notebook.cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.metadata.tags = ["parameters"]
            cell.source = re.sub("(?m)^read_source = .*", rf"\g<0>  {_BY_HAND_ONLY}", cell.source)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        # HTML is left alone: it is made from the tables, and holds people's notes as written.
        for holder in (output, output.get("data", {})):
            texts = [key for key in ("text", "evalue", "text/plain") if key in holder]
            holder.update({key: redact(holder[key]) for key in texts})
        if "traceback" in output:
            output.traceback = list(map(redact, output.traceback))
    return str(nbformat.writes(notebook) + "\n").encode()


class _Client(AsyncKernelClient):
    async def wait_for_ready(self, timeout: float | None = None) -> None:
        """The stock one then waits 0.2 s to drain messages, which papermill passes over anyway."""
        deadline = time.monotonic() + (timeout or math.inf)
        while time.monotonic() < deadline and await self.is_alive():
            self.kernel_info()
            with suppress(Empty):
                await self.get_shell_msg(timeout=1)
                await self.get_iopub_msg(timeout=0.05)
                return
        raise UserError("The kernel did not start. Any error of its own is above.")


class _Manager(KernelManager):
    @property
    def kernel_spec(self) -> KernelSpec:
        argv = [sys.executable, "-P", "-m", __package__, KERNEL, "-f", "{connection_file}"]
        argv += ["--HistoryManager.enabled=False", "--IPKernelApp.log_level=ERROR"]
        argv += [f"--IPKernelApp.parent_handle={os.getpid()}"]
        # Every notebook needs these, and they load while the caller imports papermill.
        argv += ["--IPKernelApp.exec_lines=import kpibook.runner.stage, kpibook.views.show"]
        return KernelSpec(argv=argv, language="python")


@contextmanager
def start_kernel(temporary: Path) -> Iterator[KernelManager]:
    """On sockets in a private folder, as parallel kernels race for TCP ports.

    The notebook has `temporary` as its temporary folder.
    """
    with tempfile.TemporaryDirectory(prefix="kpibook", dir=choose_socket_folder()) as scratch:
        manager = _Manager(
            transport="ipc",
            ip=f"{scratch}/ipc",
            connection_file=f"{scratch}/kernel.json",
            client_factory=_Client,
        )
        # With no IPython folder, none of the user's start-up files can change a report.
        manager.start_kernel(
            env=make_plain_environment() | {"IPYTHONDIR": scratch, "TMPDIR": str(temporary)}
        )
        try:
            yield manager
        finally:
            if manager.has_kernel:  # Else it is first interrupted, and may print that it was.
                manager.signal_kernel(signal.SIGKILL)
            manager.shutdown_kernel(now=True)  # A graceful one stalls for seconds.

"""A kernel of the interpreter that is running, whatever a notebook's metadata ask for."""

import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty
from typing import Any, cast

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from kpibook.errors import UserError
from kpibook.runner.isolation import make_plain_environment
from kpibook.runner.relay import KERNEL
from kpibook.runner.startup import choose_socket_folder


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


def read_exit_status(manager: KernelManager) -> int:
    """How a kernel that has died ended."""
    return int(cast(Any, manager.provisioner).process.wait())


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

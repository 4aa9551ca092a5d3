"""The files as the JupyterLab of `kpibook investigate` sees them: `results/` is read-only."""

from pathlib import Path
from typing import Any

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
from tornado.web import HTTPError

from kpibook.config.settings import load_settings


class ReadOnlyResults(AsyncLargeFileManager):
    """A file's mode would not do, since root ignores it and git does not keep it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._results = load_settings().results_dir.resolve()

    def _locate(self, path: str) -> Path:
        return Path(self.root_dir, path.strip("/"))

    def _is_result(self, path: str) -> bool:
        """Whether a path is in `results/`, leads there by a link, or passes through it."""
        place = self._locate(path)
        return any(step.resolve().is_relative_to(self._results) for step in (place, *place.parents))

    def _require_outside(self, path: str, with_contents: bool = False) -> None:
        holds_results = self._results.is_relative_to(self._locate(path).resolve())
        if self._is_result(path) or (with_contents and holds_results):
            mend = "Save a copy in investigations/, and work on that."
            raise HTTPError(403, f"Results are read-only here. {mend}")

    def is_writable(self, path: str) -> bool:
        """JupyterLab marks a file that is not writable, and never saves it by itself."""
        return not self._is_result(path) and bool(super().is_writable(path))

    async def save(self, model: Any, path: str = "") -> Any:
        self._require_outside(path)
        return await super().save(model, path)

    async def copy(self, from_path: str, to_path: str | None = None) -> Any:
        self._require_outside(str(Path(from_path).parent) if to_path is None else to_path)
        return await super().copy(from_path, to_path)

    async def rename_file(self, old_path: str, new_path: str) -> None:
        self._require_outside(old_path, with_contents=True)
        self._require_outside(new_path)
        await super().rename_file(old_path, new_path)

    async def delete_file(self, path: str) -> None:
        self._require_outside(path, with_contents=True)
        await super().delete_file(path)

    async def list_checkpoints(self, path: str) -> Any:
        """Even listing them makes a folder beside the file."""
        return [] if self._is_result(path) else await super().list_checkpoints(path)

    async def create_checkpoint(self, path: str) -> Any:
        self._require_outside(path)
        return await super().create_checkpoint(path)

    async def restore_checkpoint(self, checkpoint_id: str, path: str) -> None:
        self._require_outside(path)
        await super().restore_checkpoint(checkpoint_id, path)

    async def delete_checkpoint(self, checkpoint_id: str, path: str) -> None:
        self._require_outside(path)
        await super().delete_checkpoint(checkpoint_id, path)

"""Why a source could not be read, what would mend that, and the reply that shows it."""

from enum import StrEnum
from pathlib import Path

from kpibook.files import write_atomic

UNPARSED = "unparsed"
"""The folder that holds each source's first reply that could not be parsed."""


class Remedy(StrEnum):
    """Receipts keep these names, so a later run can tell what is worth trying."""

    RERUN = "rerun"
    SEND_REPLY = "send_reply"
    REFRESH = "refresh"
    CHECK_FOLDER = "check_folder"
    CHECK_STORE = "check_store"
    CHECK_CATALOG = "check_catalog"
    TELL_KEEPERS = "tell_keepers"
    TELL_MAINTAINERS = "tell_maintainers"
    ACCEPT = "accept"

    @property
    def may_pass(self) -> bool:
        """Whether a try within moments may succeed. Given days, almost any fault may pass."""
        return self in (Remedy.RERUN, Remedy.SEND_REPLY)

    @property
    def advice(self) -> str:
        return _ADVICE[self]


_ADVICE = {
    Remedy.RERUN: "This may pass. If not, check the network and where the settings point.",
    Remedy.SEND_REPLY: "If a rerun gives the same, send the reply to kpibook's maintainers.",
    Remedy.REFRESH: "If the folder does not come back, add --refresh to list the archive anew.",
    Remedy.CHECK_FOLDER: (
        "Check `archive_url`. If the folder was renamed, add it to `path_overrides`."
    ),
    Remedy.CHECK_STORE: (
        "If it is being built, a later run will read it. If not, check `zarr_url` and the "
        "catalog's zarrFile. After a change to the catalog, add --refresh."
    ),
    Remedy.CHECK_CATALOG: (
        "If that is meant, add --accept-removals (accept_removals=true). If not, have the catalog "
        "mended, and add --refresh."
    ),
    Remedy.TELL_KEEPERS: (
        "If it is being rebuilt, a later run will read it. If not, ask the source's keepers to "
        "repair it."
    ),
    Remedy.TELL_MAINTAINERS: "If a later run gives the same, tell kpibook's maintainers.",
    Remedy.ACCEPT: (
        "If the data come back, as after a rebuild, a later run will find them. If the loss is "
        "real, add --accept-removals (accept_removals=true)."
    ),
}


class SourceError(Exception):
    """The text names no host or path, since it goes into receipts."""

    def __init__(self, cause: str, mend: Remedy = Remedy.RERUN, reply: bytes | None = None) -> None:
        super().__init__(cause)
        self.mend, self.reply = mend, reply


class Replies:
    """Keeps the first reply of each source that could not be parsed, for the user to send."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.kept: dict[str, Path] = {}

    def keep(self, source: str, reply: bytes | None) -> None:
        if self.folder and reply is not None:
            path = reply_path(self.folder, source)
            # One step, so that only one of many threads finds itself first.
            if self.kept.setdefault(source, path) is path:
                write_atomic(path, reply)

    def mention(self, source: str) -> str:
        """A sentence to end a message with, if a reply was kept."""
        return f" {mention_reply(self.kept[source])}" if source in self.kept else ""


def reply_path(folder: Path, source: str) -> Path:
    """A text file, so that a browser does not run what a server sent."""
    return folder / UNPARSED / f"{source}.txt"


def mention_reply(path: Path) -> str:
    return f"The first reply that could not be parsed is kept in {path}."

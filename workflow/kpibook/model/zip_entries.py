"""Read the files of a ZIP that anybody may have made, within limits."""

import io
import shutil
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from kpibook.errors import UserError

MAX_BYTES = 2**30
MAX_FILES = 5000

_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
_STEP_BYTES = 4096
"""zipfile unpacks all that it reads at once. Of bzip2, even this much can be gigabytes."""


def read_entries(
    file: BinaryIO, name: object, max_bytes: int = MAX_BYTES
) -> Iterator[tuple[zipfile.ZipInfo, bytes]]:
    """Each file of a ZIP that is within the limits. zipfile stops at an entry's stated size."""
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            insist_within_limits(name, [entry.file_size for entry in entries], max_bytes)
            if any(entry.compress_type not in _BOUNDED_METHODS for entry in entries):
                raise UserError(
                    f"{name} is packed by a method that kpibook does not read, such as bzip2. "
                    "Unpack it, and pack it again as an ordinary ZIP."
                )
            for entry in entries:
                with archive.open(entry) as source:
                    shutil.copyfileobj(source, content := io.BytesIO(), _STEP_BYTES)
                yield entry, content.getvalue()
    except UserError:
        raise
    except Exception as error:  # Each method, and each field of a header, fails in its own way.
        cause = str(error) or "it is cut short"
        raise UserError(f"{name} is not a sound ZIP ({cause}). Get a new copy.") from None


def insist_within_limits(name: object, sizes: list[int], max_bytes: int = MAX_BYTES) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > max_bytes:
        raise UserError(
            f"{name} is over the limit of {MAX_FILES:,} files or {max_bytes >> 20:,} MiB unpacked."
        )

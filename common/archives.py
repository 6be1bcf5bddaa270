"""Zip archives that other programs wrote, read within limits."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

from ..runtime.errors import HdedgeError, InputError
from ..runtime.files import read_limited

MAX_FOREIGN_BYTES = 2**28  # of a file, and of all that is unpacked from an archive
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, OSError, ArithmeticError),
    *(LookupError, TypeError, ValueError, RuntimeError, AttributeError),
)


@contextmanager
def reading_foreign(path: Path, kind: str) -> Iterator[None]:
    """Report a file that lacks what its reader expects as bad input."""
    try:
        yield
    except HdedgeError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not {kind} ({str(error)[:200]!r}). Save or copy it again."
        ) from None


class Archive:
    def __init__(self, data: bytes) -> None:
        self._zip, self._allowance = zipfile.ZipFile(io.BytesIO(data)), MAX_FOREIGN_BYTES
        self.names = self._zip.namelist()

    @classmethod
    def open(cls, path: Path) -> "Archive":
        return cls(read_limited(path, MAX_FOREIGN_BYTES))

    def read(self, name: str) -> bytes:
        entry = self._zip.getinfo(name)
        # Only for these methods does zipfile stop unpacking at the size that it is asked for.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is packed by an unusual method")
        self._allowance -= entry.file_size
        if self._allowance < 0:
            raise ValueError(f"it unpacks to over the limit of {MAX_FOREIGN_BYTES:,} bytes")
        with self._zip.open(entry) as member:
            return member.read(entry.file_size)

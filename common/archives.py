"""Zip archives that other programs wrote, read within limits."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Self

from ..runtime.errors import HdedgeError, InputError
from ..runtime.file_kinds import FileKind, refuse_other_kinds
from ..runtime.files import read_limited

MAX_FOREIGN_BYTES = 2**28  # of a file, and of all that is unpacked from an archive
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,  # this and the next come from NumPy's parser of array headers
    SyntaxError,
    EOFError,
    OSError,
    ArithmeticError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    AttributeError,
)


@contextmanager
def reading_foreign(path: Path, kind: FileKind) -> Iterator[None]:
    """Refuse a file of another kind for what it is, and report one that lacks what its reader expects as damaged."""
    refuse_other_kinds(path, kind)
    try:
        yield
    except HdedgeError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not {kind.name} ({str(error)[:200]!r}). Save or copy it again."
        ) from None


class Archive:
    """A zip in memory, which unpacks to at most MAX_FOREIGN_BYTES in all."""

    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._allowance = MAX_FOREIGN_BYTES
        self.names = self._zip.namelist()

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls(read_limited(path, MAX_FOREIGN_BYTES))

    def folder_of(self, member: str) -> str:
        """The prefix of the first member with this last name: empty, or ending in a slash."""
        for name in self.names:
            if name.rpartition("/")[2] == member:
                return name.removesuffix(member)
        raise ValueError(f"it has no {member}")

    def read(self, name: str) -> bytes:
        entry = self._zip.getinfo(name)
        # Only for these methods does zipfile stop unpacking at the size that it is asked for.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name!r} is packed by an unusual method. Zip it again with the usual one, deflate.")
        self._allowance -= entry.file_size
        if self._allowance < 0:
            raise InputError(f"The archive unpacks to over the limit of {MAX_FOREIGN_BYTES:,} bytes.")
        with self._zip.open(entry) as member:
            return member.read(entry.file_size)

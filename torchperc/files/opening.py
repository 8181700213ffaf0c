"""From a path to the source that reads its format."""

import csv
import errno
import gzip
import os
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO

import duckdb

from torchperc.files.database import connect
from torchperc.files.delimited import Delimited
from torchperc.files.libsvm import Libsvm
from torchperc.files.npz import Npz
from torchperc.files.parquet import Parquet
from torchperc.files.records import head, lines_of
from torchperc.files.source import Dialect, Hints, Source

_FULL, _SPILL_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "max_temp_directory_size"
_LIBSVM_LINE = re.compile(r'\s*([^\s:;|"]+\s+)?(qid:\d+\s+)?(-?\d+:[^\s:,;]+(\s+|$))+(#.*)?\s*')


@contextmanager
def open_source(path: str | PathLike[str], dialect: Dialect, hints: Hints) -> Iterator[Source]:
    """Open a file, or standard input for "-". Errors inside the block get the file's name."""
    name = "standard input" if str(path) == "-" else path
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="torchperc-")))
            file = _plain_file(path, folder)
            source: Source
            if _starts_with(file, b"PK\x03\x04"):
                source = Npz(file, hints)
            elif _starts_with(file, b"PAR1\x15"):
                source = Parquet(stack.enter_context(closing(connect(folder))), file)
            elif _is_libsvm(file, dialect):
                source = Libsvm(file, dialect)
            else:
                source = Delimited(
                    stack.enter_context(closing(connect(folder))), file, dialect, hints
                )
            yield stack.enter_context(closing(source))
        except UnicodeError:
            fix = "Pass --encoding, such as cp1252 or utf-16, or save it as CSV, Parquet or .npz."
            raise ValueError(f"{name}: is not {dialect.encoding.upper()} text.\n{fix}") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        except (
            OSError,
            EOFError,
            csv.Error,
            duckdb.Error,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            if any(os.strerror(code) in str(error) for code in _FULL) or _SPILL_FULL in str(error):
                raise ValueError(
                    f"{name}: there is no room for its temporary files in {gettempdir()}.\n"
                    "Free some space, or set TMPDIR to a folder on a larger disk."
                ) from None
            raise ValueError(f"{name}: cannot be read: {cause.replace(str(folder), '')}") from None


def _plain_file(path: str | PathLike[str], folder: Path) -> Path:
    """Give the bytes a name of our own, since DuckDB takes a path as a pattern or an address."""
    file = folder / "data"
    if str(path) == "-":
        _copy(sys.stdin.buffer, file)
    else:
        with (path := Path(path).expanduser()).open("rb") as stream:
            if path.is_file() and sys.platform != "win32":
                file.symlink_to(path.resolve())
            else:  # a pipe can be read only once
                _copy(stream, file)
    if not _starts_with(file, b"\x1f\x8b"):
        return file
    with gzip.open(file) as unpacked:
        return _copy(unpacked, folder / "unpacked")


def _copy(stream: IO[bytes] | gzip.GzipFile, file: Path) -> Path:
    with file.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return file


def _starts_with(file: Path, signature: bytes) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(signature)) == signature


def _is_libsvm(file: Path, dialect: Dialect) -> bool:
    try:
        lines = list(head(lines_of(file, dialect), 100))
    except LookupError as error:
        raise ValueError(error) from None
    # A row without entries is a label alone.
    lines = [line for line in lines if re.search(r"[:,;]|\S\s+\S", line.partition("#")[0])]
    return not dialect.separator and 2 * sum(map(_fits_libsvm, lines)) > len(lines)


def _fits_libsvm(line: str) -> bool:
    return bool(_LIBSVM_LINE.fullmatch(line)) and line.partition(":")[0].count(",") < 1

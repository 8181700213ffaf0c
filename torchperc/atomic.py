"""Writing a file so that a failure leaves the earlier one whole."""

import glob
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file only once all the new content is on the disk."""
    with _written_beside(path, content) as temporary:
        temporary.replace(path.resolve())


def require_writable(path: Path, size: int = 1) -> None:
    """Raise now the OSError that writing this many bytes would raise later."""
    with _written_beside(path, bytes(size)):
        pass


@contextmanager
def _written_beside(path: Path, content: bytes) -> Iterator[Path]:
    path = path.resolve()  # through a link, rather than over it
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    prefix = f".{path.name[:60]}."
    temporary = path.with_name(f"{prefix}{os.getpid()}-{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for leftover in path.parent.glob(f"{glob.escape(prefix)}[0-9]*-{'[0-9a-f]' * 8}.tmp"):
            with suppress(OSError, ValueError):
                if _abandoned(leftover, int(leftover.name[len(prefix) :].partition("-")[0])):
                    leftover.unlink()
        with temporary.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _abandoned(temporary: Path, writer: int) -> bool:
    """Say whether a save was killed, rather than being under way in another process."""
    if os.name == "posix":
        try:
            os.kill(writer, 0)  # only asks whether the process exists
        except ProcessLookupError:
            return True
    return time.time() - temporary.stat().st_mtime > 3600

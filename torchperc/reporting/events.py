"""TensorBoard's event file, written without a thread."""

import struct
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event


def _checked(content: bytes) -> bytes:
    crc = google_crc32c.value(content)  # TensorBoard's own is in Python, and slower than an epoch
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def event(step: int = 0, **content: Any) -> Event:
    """Return an event of this moment, with fields such as `summary`."""
    return Event(wall_time=time.time(), step=step, **content)


class EventFile:
    """A new file in the folder. Readers can see events as soon as `write` returns."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"events.out.tfevents.{int(time.time()):010d}.{uuid.uuid4().hex[:8]}"
        self.write([event(file_version="brain.Event:2")])

    def write(self, events: Iterable[Event]) -> None:
        """Append the events, or raise an OSError that names the file."""
        records = (one.SerializeToString() for one in events)
        content = b"".join(_checked(struct.pack("<Q", len(one))) + _checked(one) for one in records)
        try:
            with self.path.open("ab") as file:
                file.write(content)
        except OSError as error:
            raise OSError(error.errno, f"cannot write {self.path}: {error.strerror}") from None

"""The file from which a run resumes."""

import io
import time
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torchperc.atomic import write_atomically
from torchperc.sparse import is_sparse
from torchperc.training.data import Examples
from torchperc.training.identity import differences, identity
from torchperc.training.job import Job

_FORMAT, _VERSION = "torchperc checkpoint", 1
_SECONDS_BETWEEN = 1.0
_MOST_OF_THE_TIME = 0.02


def _checksum(tensor: Tensor) -> list[Any]:
    parts = [tensor]
    if is_sparse(tensor):
        parts = [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    sums = (
        zlib.crc32(part.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        for part in parts
    )
    return [list(tensor.shape), *sums]


def _describe(examples: Examples | None) -> Any:
    """Identify rows in memory by their content, and others by any `fingerprint` they have."""
    if examples is None:
        return None
    if examples.rows:
        return [_checksum(part) for part in examples.rows if part is not None]
    source: Any = getattr(examples.loader, "dataset", examples.loader)
    name = str(getattr(source, "fingerprint", type(source).__name__))
    return [name, len(source) if hasattr(source, "__len__") else None]


def _identity(job: Job, backend: str) -> dict[str, Any]:
    """Everything that must match for a checkpoint to be this run's."""
    scheduled = ("lr", "momentum", "betas") if job.options.scheduler else ()
    data = {"data": _describe(job.training), "validation data": _describe(job.validation)}
    return identity(job, backend, ignoring=("epochs", *scheduled)) | data


class Checkpoint:
    """Saves a run's state now and then.

    Attributes:
        state: What the file held at the start, if it existed.
        log_folder: The run's TensorBoard folder, which a resumed run goes on with.
    """

    def __init__(self, path: Path, job: Job, backend: str) -> None:
        self._path, self._identity = path, _identity(job, backend)
        self._next_save = 0.0
        self.state: dict[str, Any] | None = None
        self.log_folder: Path | None = None
        if path.exists():
            self._load(job.epochs)

    def _load(self, epochs: int) -> None:
        path = self._path
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
            body = saved["body"].numpy().tobytes()
            whole = saved["format"] == _FORMAT and zlib.crc32(body) == saved["checksum"]
        except Exception:  # torch raises many kinds for a file that is not its own
            whole = False
        if not whole:
            raise ValueError(f"{path} is damaged or is not a checkpoint; move it or name another")
        if saved["version"] > _VERSION:
            raise ValueError(f"{path} was written by a newer torchperc; upgrade to resume it")
        content = torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
        if other := differences(content["identity"], self._identity):
            raise ValueError(
                f"the checkpoint {path} is from a run with other {other}; "
                "restore them, or name another checkpoint"
            )
        self.state = content["state"]
        progress = content["state"]["progress"]
        if progress["epochs"] + (progress["position"] > 0) > epochs:
            raise ValueError(f"the checkpoint {path} is already past epochs={epochs}, the total")
        self.log_folder = content["log_folder"] and Path(content["log_folder"])

    def due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, state: dict[str, Any], began: float) -> None:
        """Write the state, which has been in the making since the time `began`."""
        folder = self.log_folder and str(self.log_folder.resolve())
        body = _serialised({"identity": self._identity, "log_folder": folder, "state": state})
        # torch does not verify what it loads, so the content goes inside a checksum.
        outer = {"format": _FORMAT, "version": _VERSION, "checksum": zlib.crc32(body)}
        write_atomically(
            self._path,
            _serialised(outer | {"body": torch.frombuffer(bytearray(body), dtype=torch.uint8)}),
        )
        now = time.monotonic()
        self._next_save = now + max(_SECONDS_BETWEEN, (now - began) / _MOST_OF_THE_TIME)


def _serialised(content: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()

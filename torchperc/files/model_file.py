"""One safetensors file of arrays and versioned JSON, with a checksum over both."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from torchperc.atomic import write_atomically

VERSION = 1


def _checksum(description: str, arrays: Mapping[str, np.ndarray]) -> str:
    total = zlib.crc32(description.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), total)
        total = zlib.crc32(array.data, total)
    return f"{total:08x}"


def require_replaceable(path: Path) -> None:
    """Refuse to write a model over a file that is something else."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(9)  # safetensors: a length, then JSON
        if start and start[8:] != b"{":
            raise ValueError(f"{path} exists and is not a model; remove it or name another file")


def write_model(path: Path, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    require_replaceable(path)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    description = json.dumps({"version": VERSION, **facts})
    metadata = {"torchperc": description, "crc32": _checksum(description, arrays)}
    write_atomically(path, save(arrays, metadata))


def read_model(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    path.open("rb").close()  # safetensors' own error would not say why a file cannot be opened
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
            facts = json.loads(metadata["torchperc"])
            if not (newer := facts["version"] > VERSION):
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if metadata["crc32"] == _checksum(metadata["torchperc"], arrays):
                    return facts, arrays
    except (SafetensorError, KeyError, TypeError, ValueError):
        newer = False
    if newer:
        raise ValueError(f"{path} was written by a newer torchperc; upgrade to load it")
    raise ValueError(f"{path} is damaged or is not a torchperc model")

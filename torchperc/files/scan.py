"""One quick pass over a delimited file's bytes, before DuckDB parses them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

_BLOCK_BYTES = 2**18  # stays in the cache for all the searches


@dataclass
class Scan:
    """What the bytes show.

    Attributes:
        lines: The number of lines that end in a line feed, or in the end of the file.
        returns: The number of carriage returns, which may end lines too.
        quotes: Whether there is any double quote.
        indented_quotes: Whether one follows spaces, which DuckDB would keep in the value.
        nul: Whether there is a NUL byte, which DuckDB would keep too.
        odd_numbers: Whether there may be cells such as 2024_01, which DuckDB takes for numbers.
        last_line: The last line that is not blank.
    """

    lines: int = 0
    returns: int = 0
    quotes: bool = False
    indented_quotes: bool = False
    nul: bool = False
    odd_numbers: bool = False
    last_line: str = ""


def scan_file(file: Path) -> Scan:
    """Count the lines, and look for what DuckDB would misread."""
    scan, last_block = Scan(), b""
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            codes = np.frombuffer(block, np.uint8)
            scan.lines += int(np.count_nonzero(codes == ord("\n"))) + (not block.endswith(b"\n"))
            if b"\r" in block:
                scan.returns += int(np.count_nonzero(codes == ord("\r")))
            if b'"' in block:
                scan.quotes = True
                scan.indented_quotes |= b'  "' in block
            scan.nul |= b"\0" in block
            if b"_" in block:
                before = codes[:-1][codes[1:] == ord("_")]
                scan.odd_numbers |= bool(((before >= ord("0")) & (before <= ord("9"))).any())
            scan.odd_numbers |= b"+" in block and b"+-" in block
            if not block.isspace():
                last_block = block
    scan.last_line = (last_block.rstrip()[-(2**16) :].splitlines() or [b""])[-1].decode(
        errors="replace"
    )
    return scan

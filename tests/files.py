"""What the tests of data files share."""

import re

import pytest


def writer(folder):
    def write(content, name="data.csv"):
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def refused(message):
    """Expect an error of one or two lines that holds the message."""
    return pytest.raises(ValueError, match=rf"^(?=[^\n]*\n?[^\n]*$)[\s\S]*{re.escape(message)}")

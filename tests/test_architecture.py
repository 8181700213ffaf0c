"""Holds the package to the table of layers in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "torchperc"


def file_of(module):
    """Return a module's path within the package, or None if it is no module."""
    base = ROOT.joinpath(*module.split("."))
    found = (path for path in (base / "__init__.py", base.with_suffix(".py")) if path.exists())
    return next((path.relative_to(PACKAGE).as_posix() for path in found), None)


def imports_of(path):
    """Yield the package's files that this one imports, within functions and for typing too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = (alias.name for alias in node.names)
            yield from (file_of(name) for name in names if name.split(".")[0] == "torchperc")
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            if node.module.split(".")[0] == "torchperc":
                for alias in node.names:
                    yield file_of(f"{node.module}.{alias.name}") or file_of(node.module)


IMPORTS = {
    path.relative_to(PACKAGE).as_posix(): set(imports_of(path)) for path in PACKAGE.rglob("*.py")
}
TABLE = (ROOT / "docs/architecture.md").read_text("utf-8").split("## Layers")[1].split("\n## ")[0]
DEPTHS = {
    place: depth
    for depth, cell in enumerate(re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE))
    for place in re.findall(r"`(.*?)`", cell)
}


def depth_of(file):
    """Return the row of the table's most specific entry for this file."""
    places = [place for place in DEPTHS if file.startswith(place)]
    assert places, f"docs/architecture.md gives {file} no layer"
    return DEPTHS[max(places, key=len)]


def test_the_table_names_only_what_exists():
    assert [place for place in DEPTHS if not (PACKAGE / place).exists()] == []


def test_no_import_points_up_the_table():
    depths = {file: depth_of(file) for file in IMPORTS}
    upward = [(a, b) for a, imported in IMPORTS.items() for b in imported if depths[b] < depths[a]]
    assert upward == []


def test_no_imports_form_a_cycle():
    # The top level only lists names, and loads each when it is asked for.
    order = TopologicalSorter(IMPORTS | {"__init__.py": set()}).static_order()  # raises on a cycle
    assert set(order) == set(IMPORTS)


def test_every_module_is_used():
    unused = set(IMPORTS) - set().union(*IMPORTS.values()) - {"__main__.py"}
    assert [file for file in unused if not file.endswith("__init__.py")] == []

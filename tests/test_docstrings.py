"""Every public name states its equation or shapes, and has an example that the tests run."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import torchperc as tp

PUBLIC = {
    f"{package.__name__}.{name}": value
    for package in (tp, tp.optim, tp.theory)
    for name in package.__all__
    if callable(value := getattr(package, name)) or inspect.ismodule(value)  # not a constant
}
# These deal in files and records, and compute nothing.
WITHOUT_ARRAYS = {f"torchperc.{name}" for name in ("History", "load", "read_examples", "save")}
EQUATION = r"[≤≥Σ⌊⌈]| [+−]?= "
SHAPE = r"\((N|n|1|2ⁿ|rows|points|out\w*|classes),[^)]*\)"


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - WITHOUT_ARRAYS))
def test_it_states_an_equation_or_shapes(name):
    assert re.search(f"{EQUATION}|{SHAPE}", PUBLIC[name].__doc__.split("Example:")[0])


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_an_example_that_is_run(name, pytestconfig):
    value = PUBLIC[name]
    module = inspect.getmodule(value)
    (found,) = [
        one for one in doctest.DocTestFinder().find(module) if one.docstring == value.__doc__
    ]
    assert any(example.want for example in found.examples)
    assert not any(example.options.get(doctest.SKIP) for example in found.examples)
    assert "--doctest-modules" in pytestconfig.getini("addopts")
    folders = [pytestconfig.rootpath / path for path in pytestconfig.getini("testpaths")]
    assert any(Path(module.__file__).is_relative_to(folder) for folder in folders)

"""The distinct configurations in a grid of rules, batch sizes and orders."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from torchperc.checks import require_choice, require_count
from torchperc.recipe import Recipe, for_real_features
from torchperc.sampling import ORDERS


@dataclass(frozen=True)
class Cell:
    """One configuration.

    Attributes:
        recipe: The settings of its first run.
        rule: The rule's name, with any settings that the caller changed.
        whole_batch: Whether a batch has as many rows as the data.
    """

    recipe: Recipe
    rule: str
    whole_batch: bool

    @property
    def deterministic(self) -> bool:
        return self.recipe.order in ("ordered", "sorted")

    @property
    def sampling(self) -> str:
        """The order, or what it amounts to in a batch of N rows."""
        if not self.whole_batch:
            return self.recipe.order
        return "GD" if self.deterministic else "bootstrap"

    @property
    def batch(self) -> str:
        return "N" if self.whole_batch else str(self.recipe.batch_size)

    def __str__(self) -> str:
        return f"{self.rule}, batch {self.batch}, {self.sampling}"


def grid(
    rules: Any, batch_sizes: Any, orders: Any, *, rows: int, bias: bool, scaled: bool
) -> list[Cell]:
    """Return the cells by rule, then batch size, then order, each as the caller listed them."""
    orders = _listed(orders, "orders")
    for order in orders:
        require_choice(order, "order", ORDERS)
    # A sum over every row is the same in any order; N draws with replacement are not.
    whole_orders = sorted({"iid" if order == "iid" else "ordered" for order in orders})[::-1]
    sizes = [
        size if size == "N" else require_count(size, 'a batch size other than "N"')
        for size in _listed(batch_sizes, "batch_sizes")
    ]
    cells: dict[str, Cell] = {}
    for name, recipe in _named_recipes(rules, scaled=scaled).items():
        recipe = replace(recipe, bias=bias and recipe.bias)
        for size in sizes:
            whole = size == "N" or size >= rows
            for order in whole_orders if whole else orders:
                cell = Cell(replace(recipe, batch_size=size, order=order), name, whole)
                cells.setdefault(str(cell), cell)
    return list(cells.values())


def _listed(values: Any, name: str) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    if not (listed := list(values) if several else [values]):
        raise ValueError(f"{name} is empty; give at least one")
    return listed


def _named_recipes(rules: Any, *, scaled: bool) -> dict[str, Recipe]:
    recipes: dict[str, Recipe] = {}
    for rule in _listed(rules, "rules"):
        recipe = rule if isinstance(rule, Recipe) else Recipe(rule)
        changed = _changed(recipe)
        name = " ".join([recipe.rule, *(f"{key}={value}" for key, value in changed.items())])
        recipes[name] = for_real_features(recipe.rule, **changed) if scaled else recipe
    return recipes


def _changed(recipe: Recipe) -> dict[str, Any]:
    changed = {
        field.name: getattr(recipe, field.name)
        for field in fields(recipe)
        if field.name != "rule" and getattr(recipe, field.name) != field.default
    }
    if changed.keys() & {"order", "batch_size"}:
        raise ValueError("give orders= and batch_sizes= to compare, not to a Recipe in rules=")
    return changed

"""The options that say how to read a file, which several commands take."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

_COLUMN = "A name, or a number from 1."


def _option(kind: Any, default: Any, text: str, *flags: str, metavar: str | None = None) -> Any:
    return Annotated[kind, typer.Option(*flags, help=text, metavar=metavar)], default


COLUMNS = {
    "label": _option(
        str | None,
        None,
        f"{_COLUMN} [default: the column named label, class, target or y, else the last]",
        metavar="COLUMN",
    ),
    "categorical": _option(
        list[str], [], f"Read numbers as categories. {_COLUMN} Repeatable.", metavar="COLUMN"
    ),
    "ignore": _option(list[str], [], f"Leave out. {_COLUMN} Repeatable.", metavar="COLUMN"),
}
DIALECT = {
    "separator": _option(str | None, None, r"One character, or \t. [default: from the file]"),
    "header": _option(
        bool | None, None, "Whether the first row names the columns. [default: from the file]"
    ),
    "quotes": _option(bool | None, None, "Whether quotes enclose values. [default: from the file]"),
    "skip": _option(int, 0, "Lines to pass over at the top.", metavar="LINES"),
    "decimal_comma": _option(
        bool | None,
        None,
        "Numbers are 1,5 or 1.5. [default: 1.5, or as in training]",
        "--decimal-comma/--decimal-point",
    ),
    "encoding": _option(str, "utf-8", "Such as cp1252 or utf-16."),
}


def with_options(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show these options to typer in place of a command's `**reading`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value, annotation=kind)
            for name, (kind, value) in options.items()
        ]
        command.__dict__["__signature__"] = inspect.Signature(own + added)
        command.__annotations__ = {one.name: one.annotation for one in own + added}
        return command

    return decorate

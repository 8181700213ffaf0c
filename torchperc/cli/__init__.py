"""The command line. Commands import torch only once their arguments are parsed."""

import sys

import typer

from torchperc.cli.certify import certify
from torchperc.cli.compare import compare
from torchperc.cli.train import train

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train)
app.command()(compare)
app.command()(certify)


@app.callback()
def _describe() -> None:
    """Train perceptrons on data files."""


def main() -> None:
    """Run a command. Bad input ends in a short message, not a traceback."""
    try:
        app(prog_name="torchperc")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")

"""The command line. Commands import torch only once their arguments are parsed."""

import sys
import threading

import typer

from torchperc.cli.certify import certify
from torchperc.cli.compare import compare
from torchperc.cli.predict import predict
from torchperc.cli.ranks import require_one_process
from torchperc.cli.train import train

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(train)
app.command()(predict)
app.command()(compare)
app.command()(certify)


@app.callback()
def _describe(context: typer.Context) -> None:
    """Train perceptrons on data files."""
    if context.invoked_subcommand != "train":
        require_one_process(str(context.invoked_subcommand))


def main() -> None:
    """Run a command. Bad input ends in a short message, not a traceback."""
    earlier_hook, threading.excepthook = threading.excepthook, _thread_failed
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], "torchperc", standalone_mode=False) or 0)
    except typer.TyperException as error:  # typer would add three lines of usage
        print(f"error: {error.format_message()}", file=sys.stderr)
        sys.exit(2)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory")
    finally:
        threading.excepthook = earlier_hook


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    """Keep quiet about a full disk in TensorBoard's writer, which raises it in the main thread."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)

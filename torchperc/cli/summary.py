"""What the commands print: facts for JSON, and lines for people."""

import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchperc.files.cells import counted, listing
from torchperc.files.classes import class_values
from torchperc.files.spool import Spool

if TYPE_CHECKING:
    from torchperc.files.examples import Examples
    from torchperc.files.table_model import TableModel
    from torchperc.recipe import Recipe
    from torchperc.training.history import History

Summary = tuple[dict[str, Any], list[str]]

_OUTCOMES = {
    "converged": "converged in epoch {epochs:,}",
    "cycling": "cycling (the weights repeat) after {epochs:,} epochs",
    "stalled": "stopped after {epochs:,} epochs, as the validation error had stalled",
    "budget": "not converged after {epochs:,} epochs",
}


def describe(data: "Examples | Spool", tested: "Examples | Spool | None" = None) -> Summary:
    """Return what was read."""
    rows = sum(part.rows for part in _parts(data))
    features, label = len(data.schema.features), data.schema.label
    steps = data.schema.features.describe()
    notes = data.notes + [f"Test file: {note}" for note in (tested.notes if tested else [])]
    facts = {
        "rows": rows,
        "features": features,
        "label": label,
        "classes": class_values(data.schema.labels),
    }
    return facts | {"columns": steps, "notes": notes}, [
        f"data      {counted(rows, 'row')}, {counted(features, 'feature')}",
        f"label     {label}: {listing(data.schema.labels)}",
        *(f"columns   {step}" for step in steps),
        *(f"note      {note}" for note in notes),
    ]


def describe_training(
    recipe: "Recipe", history: "History", *, streamed: bool, ranks: int
) -> Summary:
    """Return how a run went."""
    facts = {
        "status": history.status,
        "epochs": history.epochs,
        "mistakes": history.mistakes,
        "kept": history.kept,
        "backend": history.backend,
        "streamed": streamed,
        "ranks": ranks,
    }
    lines, order = [], recipe.order
    if streamed:
        shuffled = "as stored" if order == "ordered" else "shuffled by blocks and within each chunk"
        lines.append(f"streamed  from a temporary file, {shuffled}")
    if ranks > 1:
        sharing = ", each with its own blocks and batches" if streamed else ""
        lines.append(f"ranks     {ranks}{sharing}")
    return facts, [
        *lines,
        f"training  {recipe.rule}, batch size {recipe.batch_size}, order {order}, "
        f"{history.backend} backend",
        f"result    {_OUTCOMES[history.status].format(**facts)}, {history.mistakes:,} mistakes; "
        f"kept the {history.kept} weights",
    ]


def describe_accuracy(
    model: "TableModel", data: "Examples | Spool", tested: "Examples | Spool | None"
) -> Summary:
    """Return the share of each file's rows that a model gets right, whatever their weights."""
    train, test = _accuracy(model, data), _accuracy(model, tested) if tested else None
    on_test = f", {test:.1%} on {tested.rows:,} test rows" if tested else ""
    return {"train_accuracy": train, "test_accuracy": test}, [
        f"accuracy  {train:.1%} on the training file{on_test}"
    ]


def describe_outputs(out: Path | None, log: Path | None, log_dir: Path) -> Summary:
    """Return where the model and this run's log are."""
    return {"model": out and str(out), "log_dir": str(log)}, [
        *([f"model     {out}"] if out else []),
        f"log       {log}",
        view_line(log_dir),
    ]


def view_line(log_dir: Path) -> str:
    """Return the line with the command that opens TensorBoard."""
    return f"view      tensorboard --logdir {shlex.quote(str(log_dir))}"


def report(*summaries: Summary, as_json: bool) -> None:
    """Print the facts as JSON, or else the lines, without any control codes from a file."""
    if as_json:
        print(json.dumps({key: fact for facts, _ in summaries for key, fact in facts.items()}))
        return
    for _, lines in summaries:
        print(*(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines), sep="\n")


def _parts(data: "Examples | Spool") -> list["Examples | Spool"]:
    """Return all of a file's rows. On disk, those held out lie apart."""
    return [data, data.held_out] if isinstance(data, Spool) and data.held_out else [data]


def _accuracy(model: "TableModel", data: "Examples | Spool") -> float:
    parts = _parts(data)
    right = sum(int((model.classify(x) == t).sum()) for part in parts for x, t, _ in part.chunks())
    return right / sum(part.rows for part in parts)

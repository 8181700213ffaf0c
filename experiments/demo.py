"""Train seven ways, then compare sampling orders, on data that scikit-learn bundles."""

import argparse
import sys
from pathlib import Path

import rich.box
import torch
from rich.table import Table
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import train_test_split

import torchperc as tp
from torchperc.recipe import for_real_features
from torchperc.scaling import Scaling

# Name, rule, batch size and backend. The loop is the real DataLoader, with autograd for "sgd".
WAYS = [
    ("SGD", "sgd", 1, "loop"),
    ("minibatch", "sgd", 32, "loop"),
    ("GD", "sgd", "N", "loop"),
    ("Rosenblatt", "rosenblatt", 1, "fused"),
    ("L_nu", "lnu", 1, "fused"),
    ("Winnow", "winnow", 1, "fused"),
    ("balanced Winnow", "balanced-winnow", 1, "fused"),
]


def main(log_dir: Path, epochs: int) -> None:
    x, t = load_breast_cancer(return_X_y=True)
    x_train, x_test, t_train, t_test = train_test_split(
        x, t, test_size=0.2, stratify=t, random_state=0
    )
    table = Table(
        title=f"Breast cancer: {len(t_train)} rows, {len(t_test)} held out", box=rich.box.SIMPLE
    )
    table.add_column("method", no_wrap=True)
    for column in ("batch", "backend", "epochs", "mistakes", "train", "held out"):
        table.add_column(column, justify="right")

    for name, rule, batch_size, backend in WAYS:
        scale = Scaling.for_rule(x_train, rule)
        rows = torch.from_numpy(scale(x_train))
        recipe = for_real_features(rule, batch_size=batch_size)
        model = recipe.model(rows)
        history = tp.fit(
            model,
            recipe.loader(rows, t_train),
            recipe.optimizer(model),
            epochs=epochs,
            **recipe.options(),
            validation=(scale(x_test), t_test),
            log_dir=log_dir / name.lower().replace(" ", "-"),
            backend=backend,
        )
        errors = (history.curves[f"{part}/error_rate"][-1] for part in ("train", "validation"))
        counts = (batch_size, history.backend, history.epochs, history.mistakes)
        table.add_row(name, *map(str, counts), *(f"{1 - error:.1%}" for error in errors))

    table.caption = "Accuracy of the last weights"
    rich.print(table)

    images, digits = load_digits(return_X_y=True)
    result = tp.compare(
        images,
        digits % 2,
        batch_sizes=[1, 32, "N"],
        epochs=epochs,
        holdout=0.2,
        scale=True,
        log_dir=log_dir,
    )
    figure = log_dir / "comparison.png"
    result.save_figure(figure)
    print("Does the order matter? Rosenblatt's rule on odd against even handwritten digits:")
    print(f"\n{result}\n")
    print(f"Figure: {figure}")
    print(f"Curves: {Path(sys.executable).with_name('tensorboard')} --logdir {log_dir}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log-dir", type=Path, default=Path("runs/demo"))
    parser.add_argument("--epochs", type=int, default=50)
    main(**vars(parser.parse_args()))

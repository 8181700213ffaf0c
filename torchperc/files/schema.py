"""What was learned from a training file, and how another file is matched to it."""

from collections.abc import Iterator
from dataclasses import dataclass

from torchperc.files.cells import category_key, counted, listing, value_key
from torchperc.files.features import Features
from torchperc.files.roles import LABEL_NAMES, by_name, id_columns
from torchperc.files.source import Chunk, Hints, Source


@dataclass(frozen=True)
class Schema:
    """All that it takes to read another file as the training file was read.

    Attributes:
        columns: The names of all the training file's columns.
        header: Whether the file gave those names.
        label: The name of the label column.
        labels: The classes in order, each as it was first written.
        features: How the other columns become features.
        decimal_comma: Whether numbers were written as 1,5.
    """

    columns: list[str]
    header: bool
    label: str
    labels: list[str]
    features: Features
    decimal_comma: bool = False

    def hints(self, *, labelled: bool) -> Hints:
        values = set(map(value_key, self.labels)).union(*self.features.categories.values())
        names = LABEL_NAMES.union(map(value_key, self.columns if self.header else ()))
        return Hints(
            names,
            values,
            held_out=labelled,
            labelled=labelled,
            headerless=not self.header,
            one_text=not labelled and len(self.features.words) == 1 and not self.features.numbers,
            decimal_comma=self.decimal_comma,
        )

    def match(self, source: Source, *, labelled: bool) -> dict[str, int]:
        """Return the position in `source` of each of the training file's columns that it has."""
        if source.has_entries != bool(self.features.indices):
            kind = "libsvm" if self.features.indices else "a table"
            raise ValueError(f"is not {kind}, as the training file was.")
        source.columns_are_fixed = True
        if source.header and self.header:
            found = by_name(source, self.columns)
        else:
            found = self._by_position(source)
            if self.label in found and not labelled and not source.has_entries:
                self._require_labels(source, found[self.label])
        needed = [*self.features.numbers, *self.features.words, *[self.label] * labelled]
        if missing := [name for name in needed if name not in found]:
            raise ValueError(f"lacks {listing(missing)}.\nGive it the training file's columns.")
        return found

    def _by_position(self, source: Source) -> dict[str, int]:
        ids = id_columns(source)
        everything = range(len(source.names))
        for given in ([c for c in everything if c not in ids], everything):
            for names in (self.columns, [name for name in self.columns if name != self.label]):
                if len(names) == len(given):
                    return dict(zip(names, given, strict=True))
        raise ValueError(
            f"has {counted(len(everything), 'column')}, and the training file has "
            f"{len(self.columns)}.\n"
            "Give both the same columns in the same order, or give both a header."
        )

    def _require_labels(self, source: Source, column: int) -> None:
        """An extra column that is taken for the label would shift all the others."""
        cells = set(map(category_key, source.sample(column))) - {""}
        if cells and cells.isdisjoint(map(value_key, self.labels)):
            raise ValueError(
                f"column {column + 1} is where the training file had its label, but holds "
                f"{listing(sorted(cells)[:2])}.\nGive both files the same columns, or a header."
            )

    def chunks(self, source: Source, *, labelled: bool) -> Iterator[Chunk]:
        """Make a pass over chunks for `features.encode`, with any label as the last text."""
        found = self.match(source, labelled=labelled)
        text = [*self.features.words, *[self.label] * labelled]
        return source.chunks([found[n] for n in self.features.numbers], [found[n] for n in text])

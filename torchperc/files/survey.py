"""What a file's columns become, learned in passes over chunks that need not be in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from torchperc.files.cells import category_key, listing, value_key
from torchperc.files.classes import LabelTally
from torchperc.files.features import Features, FeatureTally
from torchperc.files.limits import MAX_FEATURES, MAX_WEIGHTS, require_at_most
from torchperc.files.opening import open_source
from torchperc.files.roles import LABEL_NAMES, Roles, ambiguous_label, could_be_label
from torchperc.files.schema import Schema
from torchperc.files.source import Chunk, Dialect, Hints, Source

Pass = Callable[[], Iterable[Chunk]]
# From the classes to the rows that the features may be learned from.
Seen = Callable[[list[str]], Iterable[Chunk]]


@dataclass(frozen=True)
class TrainingSurvey:
    """The steps from a training file's columns to its schema."""

    source: Source
    roles: Roles
    standardise: bool

    def chunks(self) -> Iterator[Chunk]:
        """Make a pass over the file, with the label as the last text."""
        roles, text = self.roles, [*self.roles.words, self.roles.label]
        if roles.weight is None:
            return self.source.chunks(roles.numbers, text)
        return _weighted(self.source, roles.numbers, text, roles.weight)

    def schema(self, chunks: Pass, seen: Seen) -> tuple[Schema, list[str]]:
        """Check the labels and learn the features. Also return the notes for a summary."""
        source, roles = self.source, self.roles
        tally = LabelTally(source, roles.label, chunks())
        if unfit := tally.unlike_classes(named=roles.named):
            raise _no_label(source, roles, self._features(chunks())[0], unfit)
        features, notes = self._features(seen(labels := tally.labels()))
        first = _columns_of(source, features)[:1]
        if source.header and not roles.named and first and could_be_label(source.sample(*first)):
            raise ambiguous_label(source, [*first, roles.label])
        if not len(features):
            raise ValueError("has no feature columns that vary.")
        require_at_most(len(features), MAX_FEATURES, "features")
        require_at_most(len(features) * len(labels), MAX_WEIGHTS, "features times classes")
        names = source.names
        label, header = names[roles.label], bool(source.header)
        return Schema(names, header, label, labels, features, source.decimal_comma), [
            *_left_out(source, roles.ids, "row identifier"),
            *_left_out(source, roles.ignored, "as asked"),
            *([] if roles.weight is None else [f"Weighted the rows by {names[roles.weight]!r}."]),
            *notes,
            *tally.gap_notes(),
            *tally.lone_notes(),
            *source.notes,
        ]

    def _features(self, chunks: Iterable[Chunk]) -> tuple[Features, list[str]]:
        source, roles = self.source, self.roles
        names = ([source.names[c] for c in columns] for columns in (roles.numbers, roles.words))
        tally = FeatureTally(*names).add(chunks)
        for name in tally.mostly_numbers():
            if (column := source.names.index(name)) not in roles.categorical:
                deque(source.chunks([column], []), 0)  # raises the error that names the first word
        return tally.features(standardise=self.standardise)

    def narrowed(self, chunks: Iterable[Chunk], features: Features) -> Iterator[Chunk]:
        """Keep the columns that became features, and the label."""
        kept = np.isin(self.roles.numbers, _columns_of(self.source, features))
        order = [self.roles.words.index(self.source.names.index(name)) for name in features.words]
        for chunk in chunks:
            values = chunk.numbers if kept.all() else chunk.numbers.compress(kept, axis=1)
            yield replace(chunk, numbers=values, text=[chunk.text[i] for i in (*order, -1)])


@dataclass(frozen=True)
class MatchingSurvey:
    """The same steps for a test file, which takes the training file's schema."""

    source: Source
    like: Schema

    def chunks(self) -> Iterator[Chunk]:
        return self.like.chunks(self.source, labelled=True)

    def schema(self, chunks: Pass, seen: Seen) -> tuple[Schema, list[str]]:
        source, found = self.source, self.like.match(self.source, labelled=True)
        tally = LabelTally(source, found[self.like.label], chunks())
        tally.require_among(self.like.labels)
        extra = sorted(set(range(len(source.names))) - set(found.values()))
        notes = _left_out(source, extra, "not in the training file") + tally.gap_notes()
        return self.like, notes + source.notes

    def narrowed(self, chunks: Iterable[Chunk], features: Features) -> Iterator[Chunk]:
        return iter(chunks)


Survey = TrainingSurvey | MatchingSurvey


@contextmanager
def open_survey(
    path: str | PathLike[str],
    *,
    like: Schema | None = None,
    label: str | int | None = None,
    standardise: bool = False,
    categorical: Sequence[str | int] = (),
    ignore: Sequence[str | int] = (),
    weight: str | int | None = None,
    **dialect: Any,
) -> Iterator[Survey]:
    """Open a labelled file, with the options of `read_examples`."""
    label, weight = (None if column is None else str(column) for column in (label, weight))
    hints = (
        like.hints(labelled=True) if like else Hints(LABEL_NAMES | {value_key(label or "label")})
    )
    with open_source(path, Dialect(**dialect), hints) as source:
        if like:
            yield MatchingSurvey(source, like)
        else:
            roles = Roles.choose(source, label, _names(categorical), _names(ignore), weight)
            yield TrainingSurvey(source, roles, standardise)


def _weighted(source: Source, numbers: list[int], text: list[int], column: int) -> Iterator[Chunk]:
    """Make a pass that also reads the rows' weights. A row without a label needs none."""
    source.weight_column, rows, counts = column, 0, False
    for chunk in source.chunks([*numbers, column], text):
        weight = chunk.numbers[:, -1].copy()
        for index in np.flatnonzero(~(weight >= 0)):
            if category_key(chunk.text[-1][index]):
                place = source.place(int(chunk.rows[index]), column)
                raise ValueError(f"{place}: a weight must be a number of at least 0.")
        rows, counts = rows + len(weight), counts or bool((weight > 0).any())
        yield replace(chunk, numbers=chunk.numbers[:, :-1], weight=weight)
    if rows and not counts:
        raise ValueError(f"every weight in {source.names[column]!r} is 0, so no row would count.")


def _names(columns: Sequence[str | int]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(map(str, columns))


def _columns_of(source: Source, features: Features) -> list[int]:
    used = {*features.numbers, *features.words}
    return [column for column, name in enumerate(source.names) if name in used]


def _no_label(source: Source, roles: Roles, features: Features, why: str) -> ValueError:
    columns = _columns_of(source, features)
    likely = [source.names[c] for c in columns if could_be_label(source.sample(c))]
    return ValueError(
        f"the label, {source.names[roles.label]!r}, {why}.\n"
        + (f"Pass --label; likely columns: {listing(likely)}." if likely else "Pass --label.")
    )


def _left_out(source: Source, columns: list[int], why: str) -> list[str]:
    return [f"Left out {listing(source.names[c] for c in columns)}: {why}."] if columns else []

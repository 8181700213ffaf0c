"""From columns to features, with figures learned from the training rows alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from torchperc.files.cells import category_key, counted, holds_measures, holds_numbers, listing
from torchperc.files.classes import codes
from torchperc.files.source import Chunk
from torchperc.files.threads import map_ahead

MAX_CATEGORIES = 1000
WORD_BUCKETS = 2**18
_SMALL_WIDTH = 256


@dataclass(frozen=True)
class Features:
    """In order: the numbers, the one-hot categories, the hashed words, and libsvm's indices.

    Attributes:
        numbers: The names of the numeric columns.
        mean: Their means, which fill the gaps.
        spread: Their standard deviations, or None to leave the numbers as they are.
        categories: The values of each column of categories. "" is the value of a gap.
        texts: The names of the columns of free text, with `buckets` features each.
        indices: The first libsvm index, and one past the last.
    """

    numbers: list[str]
    mean: np.ndarray
    spread: np.ndarray | None
    categories: dict[str, list[str]]
    texts: list[str]
    buckets: int = WORD_BUCKETS
    indices: tuple[int, int] | None = None

    def __len__(self) -> int:
        one_hot = sum(map(len, self.categories.values()))
        entries = self.indices[1] - self.indices[0] if self.indices else 0
        return len(self.numbers) + one_hot + self.buckets * len(self.texts) + entries

    @property
    def words(self) -> list[str]:
        """The names of the columns that are read as text."""
        return [*self.categories, *self.texts]

    @property
    def sparse(self) -> bool:
        """Whether rows are CSR: an entry takes 12 bytes or more there, and 8 in an array."""
        stored = len(self.numbers) + len(self.categories)
        return bool(self.indices or self.texts) or len(self) > max(2 * stored, _SMALL_WIDTH)

    def encode(self, chunk: Chunk) -> Any:
        """Return the rows of a chunk that holds the columns `numbers` and `words`, in order."""
        x = chunk.numbers
        if (gaps := np.isnan(x)).any():
            x = np.where(gaps, self.mean, x)
        if self.spread is not None:
            with np.errstate(over="ignore"):  # training and prediction refuse an infinity
                x = x - self.mean
                x /= self.spread
        hot = [
            (codes(cells, values), len(values))
            for cells, values in zip(chunk.text, self.categories.values(), strict=False)
        ]
        if not self.sparse:
            return np.hstack([x, *(c[:, None] == np.arange(n) for c, n in hot)]) if hot else x

        from scipy import sparse

        blocks = [sparse.csr_array(x)]
        for code, count in hot:
            rows = np.flatnonzero(code >= 0)
            blocks.append(
                sparse.csr_array((np.ones(len(rows)), (rows, code[rows])), (len(x), count))
            )
        blocks += [self._hashed(cells) for cells in chunk.text[len(hot) : len(self.words)]]
        if self.indices:
            entries = sparse.csr_array(chunk.entries, copy=True)
            entries.resize(len(x), self.indices[1])  # drops the indices that training never saw
            blocks.append(entries[:, self.indices[0] :])
        return sparse.csr_array(sparse.hstack(blocks, format="csr"))

    def _hashed(self, cells: np.ndarray) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        return HashingVectorizer(
            n_features=self.buckets,
            token_pattern=r"\w+|[^\w\s]",
            alternate_sign=False,
            binary=True,
            norm=None,
        ).transform(cells)

    def describe(self) -> list[str]:
        """Say what is done to the columns, as sentences for a summary."""
        scaled = "Kept as they are" if self.spread is None else "Standardised"
        done = [
            (self.numbers, f"{scaled}: {counted(len(self.numbers), 'column')} of numbers."),
            (self.categories, f"One-hot: {listing(self.categories)}."),
            (self.texts, f"Hashed into words: {listing(self.texts)}."),
            (self.indices, f"Kept sparse and unscaled: {counted(len(self), 'feature')}."),
        ]
        return [sentence for columns, sentence in done if columns]


class FeatureTally:
    """Running figures of the columns, which take the same memory for any number of rows."""

    def __init__(self, numbers: Sequence[str], words: Sequence[str]) -> None:
        self._numbers, self._words, self._rows = list(numbers), list(words), 0
        self._count, self._sum, self._squares = np.zeros((3, len(numbers)))
        # Sums are of distances from a column's first value, so that a large mean costs no digits.
        self._origin = np.full(len(numbers), np.nan)
        self._values: list[Counter[str]] = [Counter() for _ in words]
        self._indices: tuple[int, int] | None = None

    def add(self, chunks: Iterable[Chunk]) -> Self:
        """Count these rows in. Their sums are taken on threads, and added up in order."""
        for chunk, sums in map_ahead(self._sums, self._with_origins(chunks)):
            self._rows += len(chunk.rows)
            self._count += sums[0]
            with np.errstate(over="ignore", invalid="ignore"):
                self._sum += sums[1]
                self._squares += sums[2]
            for values, cells in zip(self._values, chunk.text, strict=False):
                if len(values) <= MAX_CATEGORIES:
                    for cell, count in Counter(cells.tolist()).items():
                        values[category_key(cell)] += count
            if chunk.entries is not None and chunk.entries.nnz:
                (first, end), used = self._indices or (1, 1), chunk.entries.indices
                self._indices = min(first, int(used.min())), max(end, int(used.max()) + 1)
        return self

    def _with_origins(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Yield the chunks that have rows, each once its columns' first values are noted."""
        for chunk in chunks:
            if len(x := chunk.numbers):
                new = np.flatnonzero(np.isnan(self._origin))
                self._origin[new] = x[np.isnan(x[:, new]).argmin(0), new]
                yield chunk

    def _sums(self, chunk: Chunk) -> tuple[Chunk, list[Any]]:
        """Return the chunk, with each column's count of values, their sum and their squares'."""
        x, count = chunk.numbers, len(chunk.rows)
        with np.errstate(over="ignore", invalid="ignore"):
            distances = x - self._origin
            if (gaps := np.isnan(x)).any():
                distances[gaps] = 0
                count -= gaps.sum(0)
            squares = np.einsum("ij,ij->j", distances, distances)
            return chunk, [count, np.einsum("ij->j", distances), squares]

    def mostly_numbers(self) -> list[str]:
        """Name the columns of words in which many different numbers turned up after all."""
        columns = zip(self._words, self._values, strict=True)
        many = ((name, [*values]) for name, values in columns if len(values) > 20)
        return [name for name, values in many if holds_numbers(values) or holds_measures(values)]

    def features(self, *, standardise: bool) -> tuple[Features, list[str]]:
        """Return the features, and notes on the columns that were left out or filled."""
        with np.errstate(all="ignore"):
            shift = self._sum / self._count
            spread = np.sqrt(self._squares / self._count - shift**2)
        names, varies = np.array(self._numbers, object), (self._squares > 0) | (self._sum != 0)
        if len(extreme := names[varies & ~(np.isfinite(spread) & (spread > 0))]):
            raise ValueError(f"the numbers in {listing(extreme)} are too large or too small.")
        words = dict(zip(self._words, self._values, strict=True))
        texts = [name for name, values in words.items() if _is_free_text(values)]
        features = Features(
            numbers=names[varies].tolist(),
            mean=(self._origin + shift)[varies],
            spread=spread[varies] if standardise else None,
            categories={n: sorted(v) for n, v in words.items() if len(v) > 1 and n not in texts},
            texts=texts,
            indices=self._indices,
        )
        notes = []
        if flat := [*names[~varies], *(name for name in words if len(words[name]) < 2)]:
            notes.append(f"Left out {listing(flat)}: empty or constant.")
        if (gaps := (self._rows - self._count) * varies).any():
            filled = counted(int(gaps.sum()), "gap")
            notes.append(f"Filled {filled} with the column's mean, in {listing(names[gaps > 0])}.")
        if gappy := [name for name, values in features.categories.items() if "" in values]:
            notes.append(f"Gaps are a category of their own in {listing(gappy)}.")
        return features, notes


def _is_free_text(values: Counter[str]) -> bool:
    """Tell sentences, and values too many to have a feature each, from categories."""
    several_words = 2 * sum(" " in value for value in values) > len(values) > 1
    mostly_new = 2 * len(values) > values.total() - values[""]
    return len(values) > MAX_CATEGORIES or (several_words and (mostly_new or len(values) > 300))

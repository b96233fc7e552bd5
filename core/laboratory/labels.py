"""Text columns of repeated labels: analytes, units and qualifiers."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Labels:
    """The distinct `names` in a text column, and each row's index into them, or -1 if empty."""

    names: tuple[str, ...]
    indices: Array

    def select(self, names: Sequence[str]) -> Labels:
        """Return the same rows as indices into `names`, with -1 for any other label."""
        index_by_key = {normalise_label(name): index for index, name in enumerate(names)}
        mapping = [index_by_key.get(normalise_label(name), -1) for name in self.names]
        return Labels(tuple(names), np.array([*mapping, -1])[self.indices])

    def take(self, row_indices: Array) -> Labels:
        return Labels(self.names, self.indices[row_indices])

    def count_rows(self) -> dict[str, int]:
        """Return the row count of each label that occurs, most frequent first."""
        counts = np.bincount(self.indices + 1, minlength=len(self.names) + 1)[1:]
        order = np.argsort(-counts, kind="stable")
        return {self.names[index]: int(counts[index]) for index in order if counts[index]}


def normalise_label(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def encode_labels(cells: Sequence[object], empty_tokens: frozenset[str] = frozenset()) -> Labels:
    """Group the `cells` that differ only in case or spaces, under their most frequent spelling.

    The names are in alphabetical order, so they do not depend on the order of the rows.
    """
    counts = Counter(cells)
    texts = {cell: _format_label(cell) for cell in counts}
    keys = {cell: normalise_label(text) for cell, text in texts.items()}
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], texts[cell])):
        if keys[cell] and texts[cell].lower() not in empty_tokens:
            spellings.setdefault(keys[cell], texts[cell])
    index_by_key = {key: index for index, key in enumerate(sorted(spellings))}
    index_by_cell = {cell: index_by_key.get(key, -1) for cell, key in keys.items()}
    indices = np.fromiter(map(index_by_cell.__getitem__, cells), np.intp, len(cells))
    return Labels(tuple(spellings[key] for key in index_by_key), indices)


def _format_label(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else " ".join(str(cell).split())

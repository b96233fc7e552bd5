"""Memoisation of the intermediate results that several fits of the same data share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class FitCache:
    """Results derived from one immutable `Samples` or `Sites`.

    There is no lock: concurrent threads may compute one key twice, with equal results.
    """

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result stored under `key`, calling `compute` on a cache miss."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

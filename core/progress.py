"""Progress and cancellation, shared by every thread of a run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

from .errors import Cancelled

T = TypeVar("T")

cancel_requested: ContextVar[Callable[[], bool]] = ContextVar("cancel", default=lambda: False)


def check_cancelled() -> None:
    """Raise `Cancelled` if the run has been cancelled. Every long loop calls this."""
    if cancel_requested.get()():
        raise Cancelled


class Progress:
    """A weighted part of a progress bar. Parts are summed, so they may advance in any order."""

    def __init__(self, callback: Callable[[float], None] | None = None) -> None:
        self._callback = callback
        self._owner_thread_id = threading.get_ident()
        self._lock = threading.Lock()
        self._parent: Progress | None = None
        self._weight = 1.0
        self._completed_fraction = 0.0

    def create_child(self, weight: float) -> Progress:
        """Return a sub-step that accounts for `weight` (0 to 1) of this step."""
        child = Progress()
        child._parent, child._weight, child._lock = self, weight, self._lock
        return child

    def split(self, step_count: int) -> list[Progress]:
        return [self.create_child(1 / step_count) for _ in range(step_count)]

    def track(self, items: Sequence[T]) -> Iterator[T]:
        for index, item in enumerate(items):
            self.update(index / len(items))
            yield item
        self.update(1)

    def update(self, fraction: float = 0.0) -> None:
        """Record that `fraction` of this step is done, and stop if cancelled."""
        step = self
        with self._lock:
            increment = max(0.0, min(fraction, 1.0) - self._completed_fraction)
            step._completed_fraction += increment
            while step._parent is not None:
                increment *= step._weight
                step = step._parent
                step._completed_fraction += increment
        # The callback may emit a Qt signal, so only the thread that created it may call it.
        if step._callback is not None and threading.get_ident() == step._owner_thread_id:
            step._callback(min(step._completed_fraction, 1.0))
        check_cancelled()

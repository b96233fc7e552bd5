"""Calls on the QGIS main thread, the only thread that may access layouts and the project."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from qgis.PyQt.QtCore import QCoreApplication, QObject, Qt, QThread, pyqtSignal, pyqtSlot

from ..core.progress import cancel_requested, check_cancelled

T = TypeVar("T")


class _MainThreadInvoker(QObject):
    requested = pyqtSignal(object)

    # The decorator makes the slot run in the thread that this object has been moved to.
    @pyqtSlot(object)  # type: ignore[untyped-decorator]
    def invoke(self, function: Callable[[], None]) -> None:
        function()


def call_on_main_thread(function: Callable[[], T], cancellable: bool = True) -> T:
    """Return `function()`, run on the main thread. Cancellation works only before it starts."""
    main_thread = QCoreApplication.instance().thread()
    if QThread.currentThread() == main_thread:
        return function()
    future: Future[T] = Future()

    def run_function() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    invoker = _MainThreadInvoker()
    invoker.moveToThread(main_thread)
    invoker.requested.connect(invoker.invoke, Qt.ConnectionType.QueuedConnection)
    invoker.requested.emit(run_function)
    try:
        while not wait([future], timeout=0.1).done:
            if cancellable and cancel_requested.get()() and future.cancel():
                check_cancelled()
        return future.result()
    finally:
        invoker.deleteLater()

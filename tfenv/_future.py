"""A `concurrent.futures.Future` that is cheap to make. Its private names are used here alone."""

from __future__ import annotations

from _thread import RLock
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, PENDING, RUNNING
from typing import Any, TypeVar

from tfenv._arguments import FOREVER, timeout_nanos
from tfenv._native import waiting
from tfenv.errors import DeadlineExceededError

Result = TypeVar("Result")


class _Lock(RLock):  # type: ignore[misc]
    """Stands in for a Condition, which costs more than a whole task. Sleepers are `_Waiter`s."""

    __slots__ = ()

    def notify_all(self) -> None:
        pass


class _Waiter:
    """Takes the calls that a Future makes for `concurrent.futures.wait`."""

    __slots__ = ("woken",)
    woken: waiting.Semaphore

    def add_result(self, future: object) -> None:
        self.woken.release()

    add_exception = add_cancelled = add_result


class PoolFuture(Future[Result]):
    """The result of a task in a pool."""

    _state = PENDING
    _result: Any = None
    _exception: BaseException | None = None
    _done_callbacks: Any = ()
    _condition: Any
    _waiters: list[Any]
    # Released when the task stops waiting, if it took one of `max_pending` places.
    _place: waiting.Semaphore | None = None

    def __init__(self) -> None:
        self._condition = _Lock()
        self._waiters = []

    def result(self, timeout: float | None = None) -> Result:
        if self._state is not FINISHED:
            self._wait(timeout)
        if self._exception is None:
            return self._result  # type: ignore[no-any-return]
        try:
            raise self._exception
        finally:
            del self  # The traceback holds this frame, which must not hold the exception.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._state is not FINISHED:
            self._wait(timeout)
        return self._exception

    def cancel(self) -> bool:
        with self._condition:
            if self._state is not PENDING:
                return self._state is CANCELLED_AND_NOTIFIED
            # Waiters hear at once, not when a worker gets to the task, which may be never.
            self._state = CANCELLED_AND_NOTIFIED
            for waiter in self._waiters:
                waiter.add_cancelled(self)
        if self._place is not None:
            self._place.release()
        self._invoke_callbacks()  # type: ignore[attr-defined]
        return True

    def add_done_callback(self, fn: Callable[[Future[Result]], object]) -> None:
        with self._condition:
            self._done_callbacks = self._done_callbacks or []
        super().add_done_callback(fn)

    def _wait(self, timeout: float | None) -> None:
        nanos = FOREVER if timeout is None else timeout_nanos(timeout)
        waiter = _Waiter()
        waiter.woken = waiting.Semaphore(0)
        with self._condition:
            unfinished = self._state is PENDING or self._state is RUNNING
            if unfinished:
                self._waiters.append(waiter)
        if unfinished:
            try:
                waiter.woken.acquire(nanos)
            finally:
                with self._condition:
                    self._waiters.remove(waiter)
        if self._state is CANCELLED_AND_NOTIFIED:
            raise CancelledError
        if self._state is not FINISHED:
            raise DeadlineExceededError(f"the task has not finished after {timeout} s")

    def _begin(self) -> bool:
        """Mark the task as running, unless it was cancelled."""
        with self._condition:
            if self._state is not PENDING:
                return False
            self._state = RUNNING
        if self._place is not None:
            self._place.release()
        return True

    def _finish(self, result: object, error: BaseException | None) -> None:
        with self._condition:
            self._result = result
            self._exception = error
            self._state = FINISHED
            for waiter in self._waiters:
                if error is None:
                    waiter.add_result(self)
                else:
                    waiter.add_exception(self)
        if self._done_callbacks:
            self._invoke_callbacks()  # type: ignore[attr-defined]

    def _abandon(self, error: BaseException) -> None:
        """Fail in a forked child, where the lock, waiters and callbacks are the parent's."""
        self._condition = _Lock()
        self._waiters = []
        self._done_callbacks = ()
        if not self.done():
            self._finish(None, error)

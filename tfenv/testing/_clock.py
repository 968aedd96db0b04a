"""A clock that moves only when it is told to."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from tfenv import errors

# How soon a sleeper notices a stop request, or a Ctrl-C on Windows.
_POLL_SECONDS = 0.01


class ManualClock:
    def __init__(self, epoch_nanos: int) -> None:
        self.epoch_nanos = epoch_nanos
        self.elapsed_nanos = 0
        self.sleeping_advances = False
        self._is_cancelled = False
        self._changed = threading.Condition()
        self._deadlines: dict[object, int] = {}

    def now_nanos(self) -> int:
        return self.epoch_nanos + self.elapsed_nanos

    def advance(self, nanos: int) -> None:
        with self._changed:
            self.elapsed_nanos += nanos
            # Here and not as they wake, so that the next count cannot include them.
            self._deadlines = {
                sleeper: due for sleeper, due in self._deadlines.items() if due > self.elapsed_nanos
            }
            self._changed.notify_all()

    def sleep(self, nanos: int, should_end: Callable[[], bool] = lambda: False) -> None:
        if self.sleeping_advances or nanos == 0:
            self.advance(nanos)
            return
        sleeper = object()
        with self._changed:
            self._deadlines[sleeper] = self.elapsed_nanos + nanos
            self._changed.notify_all()
            try:
                while sleeper in self._deadlines and not should_end():
                    if self._is_cancelled and not threading.current_thread().daemon:
                        raise errors.CancelledError("the test ended while this thread slept")
                    self._changed.wait(_POLL_SECONDS)
            finally:
                self._deadlines.pop(sleeper, None)

    def wait_for_sleepers(self, count: int, timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        with self._changed:
            while len(self._deadlines) < count:
                if time.monotonic() >= deadline:
                    raise errors.DeadlineExceededError(
                        f"{len(self._deadlines)} threads sleep, not {count}"
                    )
                self._changed.wait(_POLL_SECONDS)

    def cancel_sleepers(self) -> None:
        """End the sleeps that would keep the interpreter from exiting."""
        self._is_cancelled = True

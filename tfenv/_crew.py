"""The queue and the workers behind a ThreadPool.

The workers hold the crew and not the pool, so a pool that nobody holds can end them. Handing over
a task takes no lock: each step is one atomic operation on a deque, a dict or a set.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures.thread import BrokenThreadPool
from contextvars import Context
from typing import Any

from tfenv import _exit
from tfenv._adoption import known_current_thread
from tfenv._arguments import FOREVER
from tfenv._fork import in_forked_child
from tfenv._future import PoolFuture
from tfenv._native import waiting
from tfenv._thread import Run
from tfenv._thread_options import ThreadOptions
from tfenv.errors import FailedPreconditionError

Task = PoolFuture[Any]

# Weak references in a plain set, which unlike a WeakSet can be copied while other threads add.
_crews: set[weakref.ref[Crew]] = set()


class Worker(Run):
    is_pool_worker = True
    abandoned = True  # No handle exists, so a failure is reported at once.
    wakeup: waiting.Semaphore


class Crew:
    def __init__(
        self,
        name: str,
        separator: str,
        size: int,
        options: ThreadOptions | None,
        max_pending: int,
        initialize: Callable[[], object] | None,
    ) -> None:
        self.name = name
        self.size = size
        self.closed = False
        self._separator = separator
        self._options = options
        self._max_pending = max_pending
        self._initialize = initialize
        self._initializer_error: BaseException | None = None
        self._stop_requested = False
        self._start_afresh()
        _crews.add(weakref.ref(self, _crews.discard))

    def _start_afresh(self) -> None:
        self.tasks: deque[Task] = deque()
        self.unfinished: set[Task] = set()
        # The wake-ups of idle workers. The last to fall idle is woken first: it may still spin.
        self.idle: dict[waiting.Semaphore, None] = {}
        self.workers: list[Worker] = []
        self.places = waiting.Semaphore(self._max_pending) if self._max_pending else None
        self._hiring = threading.RLock()

    def enqueue(self, task: Task) -> None:
        self.unfinished.add(task)
        self.tasks.append(task)
        try:
            # Checked after appending: a worker ends only if it finds no task after the close.
            if self.closed:
                raise self.refusal()
            if self.idle or len(self.workers) < self.size:
                self._find_worker()
        except BaseException as error:
            # A Ctrl-C may have come between choosing a worker and waking it.
            self._wake_all()
            if task.cancel() or not isinstance(error, Exception):
                raise

    def _find_worker(self) -> None:
        try:
            self.idle.popitem()[0].release()
        except KeyError:
            self.hire()

    def take_place(self, places: waiting.Semaphore) -> waiting.Semaphore | None:
        """Wait until fewer than `max_pending` tasks are queued."""
        # A worker does not wait: all of them might, and then none would make room.
        if not places.acquire(0):
            if known_current_thread() in self.workers:
                return None
            places.acquire(FOREVER)
        if self.closed:
            places.release()  # Passes the news to the next blocked caller.
            raise self.refusal()
        return places

    def refusal(self) -> Exception:
        if self._initializer_error is None:
            return FailedPreconditionError(
                f"cannot schedule new futures after shutdown of pool {self.name!r}"
            )
        broken = BrokenThreadPool(
            f"the initializer of pool {self.name!r} failed: {self._initializer_error!r}"
        )
        broken.__cause__ = self._initializer_error
        return broken

    def hire(self) -> None:
        with self._hiring:
            if len(self.workers) >= self.size:
                return
            wakeup = waiting.Semaphore(0)
            # An empty context: what was current when a worker was hired must not reach its tasks.
            worker = Worker(Context(), self._work, (wakeup, self.tasks))
            worker.wakeup = wakeup
            name = f"{self.name}{self._separator}{len(self.workers)}"
            try:
                worker.launch(name, self._options, daemon=False)
            finally:
                if worker.is_alive():  # Also after a Ctrl-C just behind the start.
                    self.workers.append(worker)
            if self._stop_requested:
                worker.os_thread.request_stop()

    def _work(self, wakeup: waiting.Semaphore, tasks: deque[Task]) -> None:
        with self._hiring:  # Until then this worker may be missing from `workers`.
            pass
        if self._initialize is not None:
            try:
                self._initialize()
            except BaseException as error:
                self._break(error)
                raise
        # A task that forks leaves this loop with its parent's queue.
        while tasks is self.tasks:
            closed = self.closed
            self._drain(tasks)
            if closed:
                return
            self.idle[wakeup] = None
            if not tasks and not self.closed and tasks is self.tasks:
                wakeup.acquire(FOREVER)
            self.idle.pop(wakeup, None)

    def _drain(self, tasks: deque[Task]) -> None:
        forget = self.unfinished.discard
        while tasks:
            try:
                task = tasks.popleft()
            except IndexError:
                return
            try:
                task._run()
            except BaseException:
                # Future lets a callback's SystemExit through, which must not cost a worker.
                sys.excepthook(*sys.exc_info())
            forget(task)
            del task

    def _break(self, error: BaseException) -> None:
        self._initializer_error = error
        self.closed = True
        for future in self._take_queued():
            future._refuse(self.refusal())
        self.close()

    def _take_queued(self) -> list[Task]:
        futures = []
        try:
            while True:
                futures.append(self.tasks.popleft())
        except IndexError:
            return futures

    def _wake_all(self) -> None:
        for worker in self.workers.copy():
            worker.wakeup.release()

    def request_stop(self) -> None:
        self._stop_requested = True
        for worker in self.workers.copy():
            worker.os_thread.request_stop()

    def close(self, cancel_queued: bool = False) -> None:
        self.closed = True
        if cancel_queued:
            for future in self._take_queued():
                future.cancel()
        if self.places is not None:
            self.places.release()
        self._wake_all()

    def join(self) -> None:
        with self._hiring:
            workers = self.workers.copy()
        # Two workers that both shut the pool down would wait for each other.
        if known_current_thread() not in workers:
            for worker in workers:
                worker.join()

    def abandon_parents_work(self) -> None:
        for future in self.unfinished:
            future._abandon(
                FailedPreconditionError(
                    f"this task of pool {self.name!r} belongs to the process that forked this one"
                )
            )
        self.tasks.clear()
        self._start_afresh()


def _living_crews() -> list[Crew]:
    return [crew for reference in _crews.copy() if (crew := reference()) is not None]


def _close_all() -> None:
    for crew in _living_crews():
        if crew.workers and not crew.closed:
            crew.close()


def _abandon_all() -> None:
    for crew in _living_crews():
        crew.abandon_parents_work()


_exit.pool_closers.append(_close_all)
in_forked_child(_abandon_all)

"""Threads, the pool, the clock and the import, against the standard library."""

from __future__ import annotations

import compileall
import ctypes
import functools
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor

import tfenv
from benchmarks.harness import Row, Work, compare


def nothing() -> None:
    pass


def start_and_join() -> None:
    tfenv.start_thread(nothing, name="worker").join()


def start_and_join_threading() -> None:
    thread = threading.Thread(target=nothing, name="worker")
    thread.start()
    thread.join()


def bare_pthread() -> Work:
    """A thread that runs no Python: its whole body is libc's getpid."""
    libc = ctypes.CDLL(None)
    create, join, body = libc.pthread_create, libc.pthread_join, libc.getpid
    thread = ctypes.c_void_p()
    address = ctypes.byref(thread)

    def start_and_join_pthread() -> None:
        if create(address, None, body, None) != 0 or join(thread, None) != 0:
            raise OSError("pthread_create or pthread_join failed")

    return start_and_join_pthread


def many_tasks(pool: Executor) -> None:
    for future in [pool.submit(nothing) for _ in range(5000)]:
        future.result()


def one_task(pool: Executor) -> None:
    pool.submit(nothing).result()


def importing(module: str) -> Work:
    command = [sys.executable, "-c", f"import {module}"]
    return functools.partial(subprocess.run, command, check=True, cwd=tempfile.gettempdir())


def run() -> Iterator[Row]:
    work = "start and join a named thread"
    peers: dict[str, Work] = {"threading.Thread": start_and_join_threading}
    yield compare(work, start_and_join, peers, 0.7, calls=300, rounds=31)
    if sys.platform != "win32":
        yield compare(work, start_and_join, {"bare pthread": bare_pthread()}, calls=300, rounds=31)

    size = tfenv.available_cpus()
    with tfenv.ThreadPool(size) as ours, ThreadPoolExecutor(size) as theirs:
        for work, job, target, calls in (
            ("submit 5,000 empty tasks, collect the results", many_tasks, 0.2, 2),
            ("submit one task and wait", one_task, 0.7, 500),
        ):
            peers = {"ThreadPoolExecutor": functools.partial(job, theirs)}
            yield compare(work, functools.partial(job, ours), peers, target, calls, rounds=31)

    yield compare("now_nanos()", tfenv.now_nanos, {"time.time_ns": time.time_ns}, 1.2, 200_000)
    # pip does this to a package that it installs, as it did to psutil, but not to an editable one.
    compileall.compile_dir(os.path.dirname(tfenv.__file__), quiet=1)
    peers = {"import psutil": importing("psutil")}
    yield compare('python -c "import tfenv"', importing("tfenv"), peers, 1.0, rounds=31)

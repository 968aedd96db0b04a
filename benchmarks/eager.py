"""Eager ops in float32, against the fastest of NumPy, PyTorch and TensorFlow on the same cores."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, Work, compare
from tfenv import eager as te


@dataclass(frozen=True)
class Library:
    tensor: Callable[[Any], Any]
    ops: dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Case:
    title: str
    op: str
    shapes: tuple[tuple[int, ...], ...]
    # Enough that a turn outlasts the spinning of the previous library's idle threads.
    calls: int
    target: float
    axis: int | None = None

    def work(self, library: Library) -> Work:
        rng = np.random.default_rng(0)
        inputs = [library.tensor(rng.standard_normal(shape, "float32")) for shape in self.shapes]
        options = {} if self.axis is None else {"axis": self.axis}
        return partial(library.ops[self.op], *inputs, **options)


LONG, SQUARE = (4_000_000,), (2048, 2048)
ADD = Case("add, 4 million", "add", (LONG, LONG), 40, 1.0)
SUM = Case("sum, 4 million", "sum", (LONG,), 150, 1.0)
EXP = Case("exp, 4 million", "exp", (LONG,), 25, 0.7)
MATMUL = Case("matmul, 1024 x 1024", "matmul", ((1024, 1024),) * 2, 12, 1.15)
CASES = [
    Case("add, 4 elements", "add", ((4,), (4,)), 5000, 0.5),
    Case("exp, 65,536", "exp", ((65_536,),), 2000, 0.5),
    EXP,
    Case("tanh, 4 million", "tanh", (LONG,), 20, 0.9),
    ADD,
    SUM,
    Case("broadcast add, 2048 x 2048 and 2048", "add", (SQUARE, (2048,)), 40, 1.0),
    Case("sum over axis 0, 2048 x 2048", "sum", (SQUARE,), 100, 1.0, axis=0),
    Case("sum over axis 1, 2048 x 2048", "sum", (SQUARE,), 100, 1.0, axis=1),
    MATMUL,
]


def _library(module: Any, tensor: Callable[[Any], Any], sum_name: str = "sum") -> Library:
    ops = {name: getattr(module, name) for name in ("add", "exp", "tanh", "matmul")}
    return Library(tensor, {**ops, "sum": getattr(module, sum_name)})


def _installed(name: str) -> Any:
    if importlib.util.find_spec(name) is None:
        print(f"{name} is not installed, and so is no peer", file=sys.stderr)
        return None
    return importlib.import_module(name)


def _peers() -> dict[str, Library]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    peers = {"NumPy": _library(np, np.array)}
    if torch := _installed("torch"):
        peers["PyTorch"] = _library(torch, torch.tensor)
    if tensorflow := _installed("tensorflow"):
        peers["TensorFlow"] = _library(tensorflow, tensorflow.constant, "reduce_sum")
    return peers


def _against_memcpy(case: Case, ours: Library, arrays_moved: int) -> Row:
    """A copy reads and writes each byte, so half as many bytes make the same traffic."""
    source = np.ones(LONG[0] * arrays_moved // 2, "float32")
    copy = partial(np.copyto, np.ones_like(source), source)
    title = f"{case.title}, against a copy with the same traffic"
    return compare(title, case.work(ours), {"memcpy": copy}, calls=case.calls, rounds=7)


def _second_thread(case: Case, ours: Library) -> Row:
    work = case.work(ours)

    def work_in(context: te.Context) -> None:
        with context:
            work()

    two, one = partial(work_in, te.Context(2)), partial(work_in, te.Context(1))
    title = f"{case.title}, on two threads"
    return compare(title, two, {"one thread": one}, calls=case.calls, rounds=7)


def run() -> Iterator[Row]:
    ours = _library(te, partial(te.asarray, copy=True))
    peers = _peers()
    for case in CASES:
        theirs = {name: case.work(peer) for name, peer in peers.items()}
        yield compare(case.title, case.work(ours), theirs, case.target, case.calls, rounds=9)
    yield _against_memcpy(ADD, ours, arrays_moved=3)
    yield _against_memcpy(SUM, ours, arrays_moved=1)
    for case in (ADD, SUM, EXP, MATMUL):
        yield _second_thread(case, ours)

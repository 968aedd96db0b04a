"""What a metric and a traced event cost."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator

import numpy as np
import prometheus_client

import tfenv
from benchmarks.harness import Row, compare, median_seconds
from tfenv import eager, monitoring

_CALLS = 20_000


def _counter_rows() -> Iterator[Row]:
    ours = monitoring.Counter("benchmark_requests", "", "route")
    theirs = prometheus_client.Counter("requests", "", ["route"], registry=None)
    cell, child = ours.get_cell("/"), theirs.labels("/")
    yield compare(
        "increment a counter's cell",
        lambda: cell.increase_by(1),
        {"prometheus-client": lambda: child.inc(1)},
        0.3,
        _CALLS,
    )
    yield compare(
        "look up a label and increment",
        lambda: ours.get_cell("/").increase_by(1),
        {"prometheus-client": lambda: theirs.labels("/").inc(1)},
        0.3,
        _CALLS,
    )


def _trace_rows() -> Iterator[Row]:
    array = np.ones(4, np.float32)
    tensor = eager.asarray(array)
    span = monitoring.span

    def marked() -> None:
        with span("step"):
            pass

    contenders = {
        "span": marked,
        "op": lambda: tensor + tensor,
        "NumPy": lambda: array + array,
    }
    measure = functools.partial(median_seconds, contenders, _CALLS)
    off = measure()
    with (
        tfenv.temporary_directory() as folder,
        # Large enough that no event takes the cheaper way of being dropped.
        monitoring.trace(os.path.join(folder, "trace.json"), max_bytes=1 << 28),
    ):
        on = measure()
    peer = "NumPy add of 4 elements"
    yield Row("an event: what tracing adds to an op", on["op"] - off["op"], peer, on["NumPy"], 0.5)
    added = on["span"] - off["span"]
    yield Row("an event: what tracing adds to a span", added, peer, on["NumPy"], 0.5)
    yield Row("a whole `with span(...)`, tracing on", on["span"], peer, on["NumPy"])
    yield Row("a whole `with span(...)`, tracing off", off["span"], peer, off["NumPy"])


def run() -> Iterator[Row]:
    yield from _counter_rows()
    yield from _trace_rows()

"""Elementwise ops and reductions against NumPy, from 1 to 40 million elements.

Prints each op's worst size, and draws all of them into docs/images/eager-sweep.svg.
"""

from __future__ import annotations

import importlib
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, Work, compare
from tfenv import eager as te

PLOT = Path(__file__).resolve().parent.parent / "docs" / "images" / "eager-sweep.svg"
SIZES = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 4_000_000, 40_000_000]
DTYPES = ["float32", "float64"]
TARGET = 1.2

ARITHMETIC = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow"]
ARITHMETIC += ["maximum", "minimum"]
SIMPLE = ["negative", "abs", "sign", "square", "floor", "ceil", "clip", "where"]
ELEMENTARY = ["sqrt", "exp", "log", "tanh", "sin", "cos"]
PREDICATES = ["equal", "less", "logical_and", "logical_not", "isnan", "isfinite"]
REDUCTIONS = ["sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all"]
PANELS = {
    "arithmetic": ARITHMETIC,
    "simple functions": SIMPLE,
    "elementary functions": ELEMENTARY,
    "predicates": PREDICATES,
    "reductions": REDUCTIONS,
}

Ratios = dict[tuple[str, str], list[float]]


def _inputs(op: str, a: Any, b: Any, mask: Any) -> tuple[Any, ...]:
    if op == "where":
        return mask, a, b
    if op == "clip":
        return a, 0.9999, 1.0001
    return (a, b) if op in (*ARITHMETIC, "equal", "less", "logical_and") else (a,)


def _measure(title: str, ours: Work, theirs: Work) -> Row:
    start = time.perf_counter()
    theirs()
    seconds = time.perf_counter() - start
    calls = max(int(0.002 / seconds), 1)
    return compare(title, ours, {"NumPy": theirs}, TARGET, calls, 3 if seconds > 0.02 else 9)


def _sweep(dtype: str) -> Iterator[tuple[str, list[Row]]]:
    rng = np.random.default_rng(0)
    # Near 1, so that a product neither overflows nor turns subnormal.
    a, b = (np.exp(rng.uniform(-0.001, 0.001, SIZES[-1])).astype(dtype) for _ in range(2))
    arrays = (a, b, a > b)
    for op in (op for ops in PANELS.values() for op in ops):
        # NumPy's methods have less overhead than its functions.
        peer = getattr(np.ndarray if op in REDUCTIONS else np, "power" if op == "pow" else op)
        rows = []
        for size in SIZES:
            parts = [array[:size] for array in arrays]
            ours = partial(getattr(te, op), *_inputs(op, *map(te.asarray, parts)))
            title = f"{op}, {dtype}, worst at {size:,}"
            rows.append(_measure(title, ours, partial(peer, *_inputs(op, *parts))))
        yield op, rows


def _plot(ratios: Ratios) -> None:
    matplotlib: Any = importlib.import_module("matplotlib")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sweep", "font.size": 9})
    figure = importlib.import_module("matplotlib.figure").Figure((9, 13), layout="constrained")
    grid = figure.subplots(len(PANELS), len(DTYPES), sharex=True, sharey=True)
    for panels, (kind, ops) in zip(grid, PANELS.items(), strict=True):
        for panel, dtype in zip(panels, DTYPES, strict=True):
            for op in ops:
                panel.loglog(SIZES, ratios[op, dtype], marker=".", linewidth=1, label=op)
            panel.axhline(1, color="black", linewidth=0.8)
            panel.axhline(TARGET, color="black", linewidth=0.8, linestyle=":")
            panel.set_yticks([0.03, 0.1, 0.3, 1], ["0.03", "0.1", "0.3", "1"])
            panel.set_title(f"{kind}, {dtype}")
        panels[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.supxlabel("elements")
    figure.supylabel(f"tfenv's time over NumPy's (dotted: {TARGET})")
    PLOT.parent.mkdir(exist_ok=True)
    figure.savefig(PLOT, metadata={"Date": None, "Creator": None})


def run() -> Iterator[Row]:
    ratios: Ratios = {}
    for dtype in DTYPES:
        for op, rows in _sweep(dtype):
            ratios[op, dtype] = [row.ratio for row in rows]
            yield max(rows, key=lambda row: row.ratio)
    _plot(ratios)

"""Tables and JSON in which users' text stays text."""

from __future__ import annotations

import argparse
import json
import unicodedata
from collections.abc import Iterable, Sequence


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_bytes(count: float) -> str:
    if count < 1024:
        return f"{count:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB", "PiB"):  # noqa: B007
        count /= 1024
        if count < 1024:
            break
    return f"{count:.1f} {unit}"


def _columns_taken(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def format_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [
        ["-" if cell is None else printable(str(cell)) for cell in row] for row in (headers, *rows)
    ]
    widths = [max(map(_columns_taken, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - _columns_taken(cell))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n".join(format_table(headers, rows)))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))

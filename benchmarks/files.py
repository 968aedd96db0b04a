"""Appending to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import repeat

import tfenv
from benchmarks.harness import Row, median_seconds

APPENDS = 100_000
RECORD = bytes(100)


def run() -> Iterator[Row]:
    with tfenv.temporary_directory() as directory:
        path = os.path.join(directory, "log")

        def ours() -> None:
            with tfenv.new_writable_file(path) as file:
                for record in repeat(RECORD, APPENDS):
                    file.append(record)
            os.remove(path)

        def builtin() -> None:
            with open(path, "wb") as file:
                for record in repeat(RECORD, APPENDS):
                    file.write(record)
            os.remove(path)

        seconds = median_seconds({"tfenv": ours, "open": builtin}, rounds=31)
    yield Row(
        "append 100 bytes", seconds["tfenv"] / APPENDS, "open", seconds["open"] / APPENDS, 0.8
    )

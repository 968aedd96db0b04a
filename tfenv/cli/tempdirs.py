"""`python -m tfenv tempdirs`."""

from __future__ import annotations

import argparse

import tfenv
from tfenv.cli._output import add_json_flag, format_bytes, print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    report = tfenv.temp_directory_report()
    if arguments.json:
        print_json([record._asdict() for record in report])
    else:
        print_table(("path", "source", "free", "filesystem", "status"), map(_row, report))
    return 0 if any(record.usable for record in report) else 1


def _row(record: tfenv.TempDirectoryRecord) -> tuple[object, ...]:
    return (
        record.path or None,
        record.source,
        None if record.free_bytes is None else format_bytes(record.free_bytes),
        f"{record.filesystem} (in memory)" if record.in_memory else record.filesystem,
        "usable" if record.usable else f"skipped: {record.reason}",
    )

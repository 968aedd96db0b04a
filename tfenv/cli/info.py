"""`info`: the OS, the CPUs and why that many, and the thread options that work."""

from __future__ import annotations

import argparse
import platform
import sys

import tfenv
from tfenv._native import OS_NAME, eager, threads
from tfenv.cli._output import add_json_flag, print_json, print_table

add_arguments = add_json_flag


def _cpu_limit(online: int, affinity: int, quota: int | None) -> tuple[str, str]:
    if quota is not None and quota < affinity:
        return "quota", f"the {'job' if sys.platform == 'win32' else 'cgroup'} quota allows no more"
    if affinity < online:
        return "affinity", "the affinity mask allows no more"
    return "machine", "all that the machine has"


def run(arguments: argparse.Namespace) -> int:
    online, affinity, quota = threads.cpu_limits()
    limit, reason = _cpu_limit(online, affinity, quota)
    available = tfenv.available_cpus()
    capabilities = sorted(tfenv.capabilities())
    gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    report = {
        "version": tfenv.__version__,
        "os": OS_NAME,
        "os_release": platform.release(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "gil": gil,
        "cpus": {
            "available": available,
            "limited_by": limit,
            "online": online,
            "affinity": affinity,
            "quota": quota,
        },
        "capabilities": capabilities,
        "instruction_set": eager.instruction_set(),
        "max_thread_name_bytes": threads.MAX_NAME_BYTES,
    }
    if arguments.json:
        print_json(report)
        return 0
    print_table(
        ("tfenv", tfenv.__version__),
        [
            ("OS", "{os} {os_release} on {machine}".format_map(report)),
            ("Python", f"{report['python']}, GIL {'on' if gil else 'off'}"),
            ("CPUs", f"{available}: {reason}"),
            ("", f"online {online}, in the affinity mask {affinity}, quota {quota or 'none'}"),
            ("Thread options", ", ".join(capabilities)),
            ("Kernels", report["instruction_set"]),
            ("Thread names", f"the OS keeps {report['max_thread_name_bytes']} bytes"),
        ],
    )
    return 0

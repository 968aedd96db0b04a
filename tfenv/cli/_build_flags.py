"""`python -m tfenv --cflags` and its siblings: what a C or C++ build needs."""

from __future__ import annotations

import argparse
import os
import shlex

from tfenv._c_api import get_include, library_folder

_OPTIONS = {
    "--cflags": "print the compiler flags for the C API",
    "--ldflags": "print the linker flags for the C API",
    "--cmake-dir": "print the folder of the CMake package, for -Dtfenv_DIR",
    "--pkgconfig-dir": "print the folder of tfenv.pc, for PKG_CONFIG_PATH",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("building against the C API")
    for option, summary in _OPTIONS.items():
        group.add_argument(
            option, dest="build_flags", action="append_const", const=option, help=summary
        )


def _linker_flags() -> list[str]:
    folder = library_folder()
    if os.name != "nt":
        return [f"-L{folder}", "-ltfenv", f"-Wl,-rpath,{folder}"]
    # MSVC and MinGW spell -l differently, but both take the path of an import library.
    names = [name for name in os.listdir(folder) if name.endswith(("tfenv.lib", "tfenv.dll.a"))]
    return [os.path.join(folder, name) for name in names]


def _join(flags: list[str]) -> str:
    if os.name == "nt":
        return " ".join(f'"{flag}"' if " " in flag else flag for flag in flags)
    # "$(...)" would pass quotes on, so they go only where it could not work anyway.
    is_special = frozenset(" \t\n\"'\\$`;&|<>()*?[#").intersection
    return " ".join(shlex.quote(flag) if is_special(flag) else flag for flag in flags)


def run(arguments: argparse.Namespace) -> int:
    """Print the flags on one line, and then each folder on a line of its own."""
    asked = arguments.build_flags
    flags = [f"-I{get_include()}"] if "--cflags" in asked else []
    flags += _linker_flags() if "--ldflags" in asked else []
    if flags:
        print(_join(flags))
    for option, name in (("--cmake-dir", "cmake"), ("--pkgconfig-dir", "pkgconfig")):
        if option in asked:
            print(os.path.join(library_folder(), name))
    return 0

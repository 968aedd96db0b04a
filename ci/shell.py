"""Runs commands, showing each with its output."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

Argument = str | Path
Environment = Mapping[str, str]


class LegError(Exception):
    """Why a leg cannot pass, in words for its user."""


def run(
    *command: Argument, env: Environment | None = None, cwd: Path = ROOT, quiet: bool = False
) -> str:
    """Runs `command` with `env` added and returns its output. If `quiet`, only failure shows it."""
    words = [str(word) for word in command]
    print("$", shlex.join(words), flush=True)
    lines = []
    # Always through a pipe: Python under Wine cannot start on a terminal or a file.
    with subprocess.Popen(
        words,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if not quiet:
                print(line, end="", flush=True)
    output = "".join(lines)
    if process.returncode != 0:
        if quiet:
            print(output, flush=True)
        raise LegError(f"{Path(words[0]).name} exited with status {process.returncode}")
    return output


def pip(*arguments: Argument, env: Environment | None = None, cwd: Path = ROOT) -> None:
    run(sys.executable, "-m", "pip", *arguments, env=env, cwd=cwd, quiet=True)


def write_script(path: Path, *lines: str) -> Path:
    """Writes a shell script, and leaves it alone if it is up to date."""
    text = "\n".join(["#!/bin/sh", *lines, ""])
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    return path

"""Cuts the power under two checkpoint writers, at every moment, without touching a disk."""

from __future__ import annotations

import json
from collections.abc import Callable

import tfenv
from tfenv.testing import crash_states

PATH = "/checkpoint.json"
OLD = json.dumps({"step": 1}).encode()
NEW = json.dumps({"step": 2}).encode()


def write_then_rename(env: tfenv.Env) -> None:
    """The usual recipe. Without a sync, the rename can reach the disk before the data does."""
    env.write_file(f"{PATH}.tmp", NEW)
    env.rename_file(f"{PATH}.tmp", PATH)


def write_atomically(env: tfenv.Env) -> None:
    with env.atomic_write(PATH) as file:
        file.write(NEW)


def examine(save: Callable[[tfenv.Env], None]) -> None:
    states = list(crash_states(save, setup=lambda env: env.write_file(PATH, OLD)))
    # Once `save` has returned, the program relies on the new checkpoint.
    broken = [
        state
        for state in states
        if state.read_file(PATH) not in ([NEW] if state.finished else [OLD, NEW])
    ]
    if not broken:
        print(f"{save.__name__}: survives all {len(states)} states")
        return
    print(f"{save.__name__}: FAILS in {len(broken)} of {len(states)} states, such as")
    for state in broken[:3]:
        print(f"  {state.read_file(PATH)!r}\n    {state.description}")


if __name__ == "__main__":
    examine(write_then_rename)
    examine(write_atomically)

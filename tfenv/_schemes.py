"""Which filesystem serves which URI scheme."""

from __future__ import annotations

from tfenv._native import files as native


def registered_schemes() -> list[str]:
    """Return the schemes in use, sorted; `""` stands for plain paths."""
    return native.DEFAULT.schemes()


def load_scheme(scheme: str) -> str:
    """Called by the native core for an unknown scheme. Returns advice if it stays unknown."""
    return ""

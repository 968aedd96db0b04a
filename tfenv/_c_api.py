"""Where the C API's files are, and the loading of libraries that are built on it."""

from __future__ import annotations

import os

from tfenv import _native, errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    _Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def library_folder() -> str:
    # An editable install keeps the built files apart from the Python ones.
    return os.path.dirname(os.path.abspath(_native.__file__))


def get_include() -> str:
    """Return the folder that holds the C and C++ headers, for a compiler's include path."""
    return os.path.join(library_folder(), "include")


def load_filesystem_plugin(path: _Path) -> list[str]:
    """Load a shared library that defines `TF_InitPlugin`, and return the schemes that it added.

    It registers all of its schemes or none.
    """
    return _native.plugins.load_filesystem_plugin(_existing_file(path))


def load_op_library(path: _Path) -> list[str]:
    """Load a shared library of ops and kernels, and return the names of the ops that it defines.

    Run them with `tfenv.eager.execute`. Loading the library again gives the same outcome.
    """
    return _native.plugins.load_op_library(_existing_file(path))


def _existing_file(path: _Path) -> str:
    name = os.fsdecode(path)
    if "\0" in name:
        raise errors.InvalidArgumentError(f"a library's path must not hold a NUL: {name!r}")
    try:
        # The OS's loader would search its own folders for a bare name.
        return os.path.realpath(name, strict=True)
    except OSError as error:
        raise errors._from_errno(error.errno or 0, "load library", name) from None

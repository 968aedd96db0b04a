"""Hash a directory tree on a named pool, and write a manifest that `sha256sum -c` accepts.

python examples/hash_tree.py DIRECTORY MANIFEST
"""

from __future__ import annotations

import argparse
import hashlib
import os
import sys
from collections.abc import Iterator

import tfenv


def regular_files(directory: str) -> Iterator[str]:
    """Yield the files below a directory in a fixed order, without following links."""
    pending = [directory]
    while pending:
        with os.scandir(pending.pop()) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        yield from (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
        pending += (entry.path for entry in entries[::-1] if entry.is_dir(follow_symlinks=False))


def manifest_line(path: str) -> bytes:
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    name = os.fsencode(path.replace(os.sep, "/"))
    escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n").replace(b"\r", b"\\r")
    # sha256sum marks a line whose name is escaped with a leading backslash.
    return b"\\" * (escaped != name) + digest.encode() + b"  " + escaped + b"\n"


def write_manifest(directory: str, manifest: str) -> int:
    # Listed first, because the manifest and its temp file may lie inside the tree.
    itself = os.path.realpath(manifest)
    paths = [path for path in regular_files(os.path.realpath(directory)) if path != itself]
    with tfenv.ThreadPool(name="hasher") as pool, tfenv.atomic_write(manifest) as output:
        output.writelines(pool.map(manifest_line, paths, buffersize=64 * pool.num_threads))
    return len(paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("manifest")
    arguments = parser.parse_args()
    try:
        count = write_manifest(arguments.directory, arguments.manifest)
    except OSError as error:
        sys.exit(f"hash_tree: {error}")
    print(f"hashed {count} files")


if __name__ == "__main__":
    main()

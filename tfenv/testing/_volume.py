"""Files in memory, each as programs see it and as it lies on the platter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """A write of `data` at `offset`; without data, a change of the length to `offset`."""

    offset: int
    data: bytes | None = None

    def apply(self, content: bytearray) -> None:
        content.extend(bytes(max(self.offset - len(content), 0)))
        if self.data is None:
            del content[self.offset :]
        else:
            content[self.offset : self.offset + len(self.data)] = self.data


class Node:
    """A file or a directory."""

    def __init__(self, is_directory: bool, mtime_nsec: int) -> None:
        self.is_directory, self.mtime_nsec = is_directory, mtime_nsec
        self.is_linked = True
        self.content = bytearray()
        self.synced_content: bytes | bytearray = b""
        self.unsynced_edits: list[Edit] = []
        self.entries: dict[str, Node] = {}
        self.synced_entries: dict[str, Node] = {}

    def synced_bytes(self) -> bytes:
        """Shared by all who ask until the next sync."""
        self.synced_content = bytes(self.synced_content)
        return self.synced_content


@dataclass(frozen=True, eq=False)
class Relink:
    """One atomic change of directory entries: each is set to a node, or removed."""

    description: str
    changes: tuple[tuple[Node, str, Node | None], ...]
    # The earlier ones that must reach the disk first, as they touched the same entries.
    needs: tuple[Relink, ...]

    def apply(self, entries_of: Callable[[Node], dict[str, Node]]) -> None:
        for directory, name, node in self.changes:
            if node is None:
                del entries_of(directory)[name]
            else:
                entries_of(directory)[name] = node


def descend(
    root: Node, entries_of: Callable[[Node], dict[str, Node]]
) -> Iterator[tuple[str, Node]]:
    """Yield each path below `root` with its node, parents first and in a fixed order."""
    pending = [("", root)]
    while pending:
        path, directory = pending.pop()
        for name, node in sorted(entries_of(directory).items()):
            yield f"{path}/{name}", node
            if node.is_directory:
                pending.append((f"{path}/{name}", node))


class Volume:
    """Keeps track of what is not yet synced. The caller checks each change, and holds a lock."""

    def __init__(self, mtime_nsec: int) -> None:
        self.root = Node(True, mtime_nsec)
        self.used_bytes = 0
        self.unsynced_relinks: dict[Relink, None] = {}  # In order.
        self._latest_relink: dict[object, Relink] = {}

    def edit(self, node: Node, edit: Edit) -> None:
        before = len(node.content)
        edit.apply(node.content)
        node.unsynced_edits.append(edit)
        if node.is_linked:
            self.used_bytes += len(node.content) - before

    def relink(self, description: str, *changes: tuple[Node, str, Node | None]) -> None:
        placed = [node for _, _, node in changes if node is not None]
        for directory, name, _ in changes:
            old = directory.entries.get(name)
            if old is not None and old not in placed:
                old.is_linked = False
                self.used_bytes -= len(old.content)
        subjects: list[object] = [(directory, name) for directory, name, _ in changes]
        # Out of order, moves of directories could form a loop, so filesystems serialise them.
        if len(changes) > 1 and placed[0].is_directory:
            subjects.append("directory moves")
        earlier = (self._latest_relink.get(subject) for subject in subjects)
        needs = tuple(r for r in earlier if r is not None and r in self.unsynced_relinks)
        relink = Relink(description, changes, needs)
        relink.apply(lambda directory: directory.entries)
        self.unsynced_relinks[relink] = None
        self._latest_relink.update(dict.fromkeys(subjects, relink))

    def sync_file(self, node: Node) -> None:
        for edit in node.unsynced_edits:
            if isinstance(node.synced_content, bytes):
                node.synced_content = bytearray(node.synced_content)
            edit.apply(node.synced_content)
        node.unsynced_edits = []

    def sync_directory(self, directory: Node) -> None:
        due: set[Relink] = set()
        for relink in reversed(self.unsynced_relinks):
            if relink in due or any(changed is directory for changed, _, _ in relink.changes):
                due.update((relink, *relink.needs))
        for relink in [relink for relink in self.unsynced_relinks if relink in due]:
            relink.apply(lambda changed: changed.synced_entries)
            del self.unsynced_relinks[relink]
        if not self.unsynced_relinks:
            self._latest_relink.clear()

    def sync_all(self) -> None:
        for node in self._nodes():
            self.sync_file(node)
            node.synced_entries = dict(node.entries)
        self._forget_relinks()

    def drop_unsynced(self) -> None:
        for node in [self.root, *(n for _, n in descend(self.root, lambda d: d.synced_entries))]:
            node.content, node.unsynced_edits = bytearray(node.synced_content), []
            node.entries, node.is_linked = dict(node.synced_entries), True
        self._forget_relinks()
        self.used_bytes = sum(len(node.content) for node in self._nodes())

    def _nodes(self) -> list[Node]:
        return [self.root, *(node for _, node in descend(self.root, lambda d: d.entries))]

    def _forget_relinks(self) -> None:
        self.unsynced_relinks.clear()
        self._latest_relink.clear()

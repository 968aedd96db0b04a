"""What a power cut at one moment can leave on the disk. docs/fake-env.md states the model."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfenv.testing._volume import Edit, Node, Relink, Volume, descend

# Each path with its content; a directory has none. Parents come first.
Tree = dict[str, bytes | None]


@dataclass(frozen=True)
class Outcome:
    tree: Tree
    losses: list[str]


class _Truncation:
    """A change of length, which reached the disk or did not."""

    count = 2

    def __init__(self, edit: Edit) -> None:
        self._edit = edit

    def apply(self, fate: int, content: bytearray) -> str | None:
        if fate == 0:
            self._edit.apply(content)
            return None
        return f"its truncation to {self._edit.offset} bytes is lost"


class _Run:
    """Writes that follow on from each other."""

    def __init__(self, offset: int, pieces: list[bytes]) -> None:
        self._offset, self._data = offset, b"".join(pieces)
        self._bounds = [0, *itertools.accumulate(map(len, pieces))]
        middles = [(start + end) // 2 for start, end in itertools.pairwise(self._bounds)]
        self._cuts = sorted({*self._bounds, *middles}, reverse=True)
        # One write is lost among the others; or all of them are, but not the new length.
        self._holes = [*dict.fromkeys([*itertools.pairwise(self._bounds), (0, len(self._data))])]
        self.count = len(self._cuts) + len(self._holes)

    def apply(self, fate: int, content: bytearray) -> str | None:
        offset, data = self._offset, self._data
        if fate < len(self._cuts):
            kept = self._cuts[fate]
            if kept:
                Edit(offset, data[:kept]).apply(content)
            if kept == len(data):
                return None
            return f"only {kept} of the {len(data)} unsynced bytes at {offset} were written"
        start, end = self._holes[fate - len(self._cuts)]
        old = bytes(content[offset + start : offset + end]).ljust(end - start, b"\0")
        Edit(offset, data[:start] + old + data[end:]).apply(content)
        return f"has its full length, but bytes {offset + start} to {offset + end} are unwritten"


def _group(edits: Sequence[Edit]) -> list[_Run | _Truncation]:
    groups: list[Edit | tuple[int, list[bytes]]] = []
    end = None
    for edit in edits:
        if edit.data is None:
            groups.append(edit)
        elif edit.offset == end and isinstance(groups[-1], tuple):
            groups[-1][1].append(edit.data)
        else:
            groups.append((edit.offset, [edit.data]))
        end = edit.offset + len(edit.data or b"")
    return [_Truncation(group) if isinstance(group, Edit) else _Run(*group) for group in groups]


class Moment:
    """A frozen copy of a volume's synced state, and of all that was pending."""

    def __init__(self, volume: Volume, description: str, now_nanos: int) -> None:
        self.description, self.now_nanos = description, now_nanos
        self._root = volume.root
        self._relinks = list(volume.unsynced_relinks)
        self._entries: dict[Node, dict[str, Node]] = {}
        self._contents: dict[Node, bytes] = {}
        self._pending: dict[Node, list[_Run | _Truncation]] = {}
        nodes = [volume.root]
        for relink in self._relinks:
            for directory, _, node in relink.changes:
                nodes += [directory, node] if node else [directory]
        while nodes:
            node = nodes.pop()
            if node.is_directory and node not in self._entries:
                self._entries[node] = dict(node.synced_entries)
                nodes += node.synced_entries.values()
            elif not node.is_directory and node not in self._contents:
                self._contents[node] = node.synced_bytes()
                self._pending[node] = _group(node.unsynced_edits)

    def count(self, limit: int) -> int:
        """Count the outcomes, equal ones included, or return something above `limit`."""
        pending = set(self._relinks)
        independent = sum(pending.isdisjoint(relink.needs) for relink in self._relinks)
        if independent >= limit.bit_length():
            return limit + 1
        total = 0
        for lost in self._lost_relinks():
            total += math.prod(group.count for group in self._groups(self._layout(lost)))
            if total > limit:
                break
        return total

    def outcomes(self) -> Iterator[Outcome]:
        for lost in self._lost_relinks():
            layout = self._layout(lost)
            for fates in itertools.product(*(range(g.count) for g in self._groups(layout))):
                yield self._outcome(lost, layout, fates)

    def sample(self, generator: random.Random) -> Outcome:
        # Drawn anew each time, so that both near-complete and near-empty disks come up.
        risk = generator.random()
        lost: set[Relink] = set()
        for relink in self._relinks:
            if not lost.isdisjoint(relink.needs) or generator.random() < risk:
                lost.add(relink)
        layout = self._layout(frozenset(lost))
        fates = [generator.randrange(group.count) for group in self._groups(layout)]
        return self._outcome(frozenset(lost), layout, fates)

    def _lost_relinks(self) -> Iterator[frozenset[Relink]]:
        """Yield each set of changes that can be missing: none is kept without those it needs."""
        choices: list[tuple[int, frozenset[Relink]]] = [(0, frozenset())]
        while choices:
            start, decided = choices.pop()
            lost = set(decided)
            for index in range(start, len(self._relinks)):
                relink = self._relinks[index]
                if lost.isdisjoint(relink.needs):
                    choices.append((index + 1, frozenset((*lost, relink))))
                else:
                    lost.add(relink)
            yield frozenset(lost)

    def _layout(self, lost: frozenset[Relink]) -> list[tuple[str, Node]]:
        entries = {directory: dict(names) for directory, names in self._entries.items()}
        for relink in self._relinks:
            if relink not in lost:
                relink.apply(entries.__getitem__)
        return list(descend(self._root, entries.__getitem__))

    def _groups(self, layout: list[tuple[str, Node]]) -> list[_Run | _Truncation]:
        return [group for _, node in layout for group in self._pending.get(node, ())]

    def _outcome(
        self, lost: frozenset[Relink], layout: list[tuple[str, Node]], fates: Sequence[int]
    ) -> Outcome:
        losses = [f"lost: {relink.description}" for relink in self._relinks if relink in lost]
        tree: Tree = {}
        next_fate = iter(fates)
        for path, node in layout:
            tree[path] = self._contents.get(node)
            if self._pending.get(node):
                content = bytearray(self._contents[node])
                for group in self._pending[node]:
                    if loss := group.apply(next(next_fate), content):
                        losses.append(f"{path}: {loss}")
                tree[path] = bytes(content)
        return Outcome(tree, losses)

"""Rebuilds candidates' rows, each from its nearest cached ancestor."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from evalfleet.jit import kernel
from evalfleet.jit.maths import scramble  # type: ignore[attr-defined]
from evalfleet.populations import gaussian
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.job import Batch
from evalfleet.spec.lineage import Lineage
from evalfleet.spec.seeds import GOLDEN
from evalfleet.spec.weights import FLOAT, Matrix

CACHE_BYTES = 256 * 2**20
# Of small rows, more than this would only be those of generations long past.
MOST_ROWS = 16_384


class AncestorCache:
    """Threads may share one. `mutations` counts those that it has computed."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self.mutations = 0
        self._lock = threading.RLock()
        self._rows: LRUCache[bytes, Matrix] = LRUCache(
            cache_bytes, lambda row: max(row.nbytes, cache_bytes // MOST_ROWS)
        )

    def rebuild(
        self, lineages: Sequence[Lineage], origin: Matrix, busy: Callable[[], None] = lambda: None
    ) -> Matrix:
        """`origin` is one row, or none for zeros. `busy` is called before each mutation."""
        ends = np.cumsum([0, *(lineage.num_params for lineage in lineages)])
        matrix = np.empty((len(lineages[0]), ends[-1]), FLOAT)
        start = origin[0] if len(origin) else np.zeros(ends[-1], FLOAT)
        with self._lock, np.errstate(over="ignore"):  # Such a row's episodes fail, and say so.
            for lineage, first, last in zip(lineages, ends, ends[1:], strict=False):
                tree = _Tree(lineage, start[first:last])
                for row, node in zip(matrix, lineage.candidates.tolist(), strict=True):
                    row[first:last] = self._row(tree, node, busy)
        return matrix

    def _row(self, tree: "_Tree", node: int, busy: Callable[[], None]) -> Matrix:
        to_keep, path, row = tree.ancestors_to_keep(node), [], None
        while node and (row := self._rows.get(tree.name(node))) is None:
            path.append(node)
            node = int(tree.lineage.parents[node - 1])
        if row is None:
            row = tree.origin
        for node in reversed(path):
            busy()
            noise = gaussian.draw(int(tree.lineage.seeds[node - 1]), len(row))
            noise *= tree.lineage.scales[node - 1]
            row = np.add(row, noise, out=noise)
            self.mutations += 1
            if node in to_keep and row.nbytes <= self._rows.maxsize:
                self._rows[tree.name(node)] = row
        for ancestor in to_keep:  # The oldest is used last, and so is the last to be evicted.
            self._rows.get(tree.name(ancestor))
        return row


class _Tree:
    def __init__(self, lineage: Lineage, origin: Matrix) -> None:
        self.lineage, self.origin = lineage, origin
        nodes = len(lineage.seeds) + 1
        self._names = np.empty((nodes, 2), np.uint64)
        self._names[0] = np.frombuffer(hashlib.sha256(origin.data).digest(), np.uint64, 2)
        self._skips, depths = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
        scale_bits = lineage.scales.view(np.uint32)
        _index_nodes(lineage.parents, lineage.seeds, scale_bits, self._names, depths, self._skips)

    def name(self, node: int) -> bytes:
        """The same in every lineage that has this row."""
        return bytes(self._names[node])

    def ancestors_to_keep(self, node: int) -> list[int]:
        """The ancestors to keep: the parent, and others at gaps that double toward the origin.

        Old ones are shared by the whole population, so they stay cached, and a candidate whose
        parent ran on another worker is rebuilt from not far behind it.
        """
        found, node = [], int(self.lineage.parents[node - 1]) if node else 0
        while node:
            found.append(node)
            node = int(self._skips[node])
        return found


@kernel
def _index_nodes(
    parents: NDArray[np.int64],
    seeds: NDArray[np.int64],
    scale_bits: NDArray[np.uint32],
    names: NDArray[np.uint64],
    depths: NDArray[np.int64],
    skips: NDArray[np.int64],
) -> None:
    """A node skips to the ancestor whose depth is its own without the lowest set bit."""
    for i in range(len(parents)):
        node, parent = i + 1, parents[i]
        first = scramble(names[parent, 0] + np.uint64(GOLDEN) + np.uint64(seeds[i]))
        names[node, 1] = scramble((names[parent, 1] ^ first) + np.uint64(scale_bits[i]))
        names[node, 0] = first + scramble(names[node, 1])
        depths[node] = depths[parent] + 1
        while depths[parent] > depths[node] & (depths[node] - 1):
            parent = skips[parent]
        skips[node] = parent


# One for the process, whether it is a worker or a client.
ANCESTORS = AncestorCache()


def with_rows_rebuilt(batch: Batch, heartbeat: Heartbeat) -> Batch:
    if not batch.lineages:
        return batch
    weights = ANCESTORS.rebuild(batch.lineages, batch.weights, heartbeat.busy)
    return replace(batch, weights=weights, lineages=())

"""The order and list of operations with which fortran/stiff/sparse.f90 factors a matrix."""

import heapq
from collections.abc import Collection, Mapping, Sequence

from numpy.typing import ArrayLike

from pyisossa._engines.interface import TooLargeError
from pyisossa._kernels import starts

MAX_UPDATES = 20_000_000


def elimination_order(pattern: Mapping[int, Collection[int]]) -> list[int]:
    """Rows in an order that keeps fill-in low: always the one with least (entries in row × in column).

    Columns that are not rows of the pattern are known values, and are ignored.
    """
    rows = {row: {column for column in pattern[row] if column in pattern} - {row} for row in pattern}
    columns: dict[int, set[int]] = {row: set() for row in rows}
    for row, entries in rows.items():
        for column in entries:
            columns[column].add(row)
    # On a tie, a row with fewer entries goes first: a chain is then solved by the forward sweep alone.
    heap = [(len(rows[row]) * len(columns[row]), len(rows[row]), row) for row in rows]
    heapq.heapify(heap)
    order = []
    work = 0
    while heap:
        cost, length, pivot = heapq.heappop(heap)
        if pivot not in rows or (cost, length) != (len(rows[pivot]) * len(columns[pivot]), len(rows[pivot])):
            continue
        order.append(pivot)
        work += cost
        if work > MAX_UPDATES:
            raise TooLargeError("the network is too densely connected for the EMU engine; use method='ssa'")
        right, below = rows.pop(pivot), columns.pop(pivot)
        for neighbours, others, table in ((below, right, rows), (right, below, columns)):
            for neighbour in neighbours:
                entries = table[neighbour]
                entries |= others
                entries -= {pivot, neighbour}
        for neighbour in right | below:
            length = len(rows[neighbour])
            heapq.heappush(heap, (length * len(columns[neighbour]), length, neighbour))
    return order


class Factorisation:
    """The pattern of the factors of a block-triangular matrix, and the updates that compute them.

    `columns` lists the column of each entry, row after row; `slots[row][column]` is its place, from 1.
    With `from_row_sums`, a column outside the row's own block is a known source.
    """

    def __init__(self, blocks: Sequence[Mapping[int, Collection[int]]], from_row_sums: bool) -> None:
        self.order: list[int] = []
        self.columns: list[int] = []
        self.slots: dict[int, dict[int, int]] = {}
        self._upper_start: list[int] = []
        parts: dict[int, tuple[list[int], list[int], list[int]]] = {}  # known, lower and upper columns
        for pattern in blocks:
            order = elimination_order(pattern)
            rank = {row: place for place, row in enumerate(order)}
            for place, row in enumerate(order):
                known = [column for column in pattern[row] if column not in rank]
                filled = {column for column in pattern[row] if column in rank}
                pending = [column for column in filled if rank[column] < place]
                for column in pending:
                    fresh = [other for other in parts[column][2] if other not in filled]
                    filled.update(fresh)
                    pending += [other for other in fresh if rank[other] < place]
                lower = sorted(pending, key=rank.__getitem__)
                upper = [column for column in filled if rank[column] > place]
                parts[row] = (known, lower, upper)
                first = len(self.columns) + 1
                self.columns += known + lower + upper
                self.slots[row] = {column: slot for slot, column in enumerate(known + lower + upper, first)}
                self._upper_start.append(first + len(known) + len(lower))
            self.order += order
        self._row_lengths = [len(self.slots[row]) for row in self.order]
        for slot, row in enumerate(self.order, len(self.columns) + 1):
            self.slots[row][row] = slot
        self._updates: list[int] = []
        self._update_start = [1]
        for row in self.order:
            self._list_updates(row, parts, from_row_sums)
            self._update_start.append(len(self._updates) // 3 + 1)
        self.n_updates = len(self._updates) // 3

    def _list_updates(self, row: int, parts: Mapping[int, Sequence[list[int]]], from_row_sums: bool) -> None:
        updates, here = self._updates, self.slots[row]
        known, lower, _ = parts[row]
        one = len(self.columns) + len(self.order) + 1
        for column in known:
            updates += (here[row], here[column], one)
        for pivot in lower:
            there, factor = self.slots[pivot], here[pivot]
            if from_row_sums:
                updates += (here[row], factor, there[pivot])
            for column in parts[pivot][2]:
                if column != row or not from_row_sums:
                    updates += (here[column], factor, there[column])

    def tables(self, plain: Sequence[int], with_lanes: Sequence[int]) -> list[ArrayLike]:
        """For `take_sparse`, given the offset of each row or column in the two layouts of a vector."""
        places = [
            [offsets[key] for offsets in (plain, with_lanes) for key in keys] for keys in (self.order, self.columns)
        ]
        return [starts(self._row_lengths), self._upper_start, self._update_start, self._updates, *places]

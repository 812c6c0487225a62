"""Items whose overlaps the caller worked out."""

from typing import NamedTuple

from nonmax._cpu.compiler.types import DoubleTable, RealTable


class Tabulated(NamedTuple):
    bounds: DoubleTable  # all the same, so that each pair is looked up
    overlaps: RealTable

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        return self.overlaps[better, worse]

"""What the solver is told of past tasks."""

from dataclasses import dataclass

from relax_core.arrays import Array


@dataclass(frozen=True)
class Memory:
    labels: tuple[str, ...]  # the labels to choose among, sorted
    tasks: int = 0
    pins: Array | None = None  # (n,) int16, or NONE
    final: Array | None = None  # (n, labels): C_i(y), how often i ended as y
    pairs: Array | None = None  # (k, 5): i < j, y, z and C_ij(y, z), how often they were linked and ended so

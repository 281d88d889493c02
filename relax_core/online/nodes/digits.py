"""Probabilities with the digits that a result has in JSON. For a node's neighbours too, that takes a kernel."""

import numpy as np

from relax_core.compiled import kernel
from relax_core.task import arrays
from relax_core.task.arrays import Array

_POWERS = np.array([float(10**k) for k in range(23)])  # all that a float holds exactly


def shortest(values: Array) -> list[list[float]]:
    """As `arrays.shortest` for each row."""
    flat = values.flatten()
    found = np.empty(len(flat))
    if _round(flat, _POWERS, found):
        left = np.isnan(found)
        found[left] = arrays.shortest(flat[left])
    rows: Array = found.reshape(values.shape)
    return list(rows.tolist())


@kernel
def _round(values: Array, powers: Array, to: Array) -> bool:
    """To ever more decimals, until each value is the same float32 again. Returns whether any had too many."""
    any_left = False
    for k in range(len(values)):
        to[k] = np.nan
        for power in powers:
            rounded = np.rint(np.float64(values[k]) * power) / power
            if np.float32(rounded) == values[k]:
                to[k] = rounded
                break
        any_left |= np.isnan(to[k])
    return any_left

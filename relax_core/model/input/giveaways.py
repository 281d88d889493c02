"""Finds a column that nearly gives the label by itself, as one that was filled in from the label would."""

import numpy as np

from relax_core.model import arrays
from relax_core.model.arrays import NONE, Array
from relax_core.model.columns import Column

_FEWEST, _MOST = 20, 20_000
# Its mistakes, as a share of those that the commonest label makes.
_NEARLY_NONE = 0.1


def gives_away(column: Column, label: Array) -> bool:
    """`label` is each row's known label, or NONE. Each is guessed from the other rows' values in the column."""
    rows = np.flatnonzero(label != NONE)
    if len(rows) < _FEWEST:
        return False
    rows = rows[:: -(-len(rows) // _MOST)]
    truth, (_, value) = label[rows], np.unique(column.values[rows], return_inverse=True)
    if not (blind := len(truth) - np.bincount(truth).max()) >= _FEWEST / 4:
        return False
    # Right if the other rows with its value mostly have its label.
    _, pair, alike = np.unique(arrays.pair_keys(value + len(rows), truth), return_inverse=True, return_counts=True)
    others = np.bincount(value)[value] - 1
    right = 2 * (alike[pair] - 1) > others
    if column.levels is None:
        # A number that no other row has goes by the next numbers, below and above.
        order = np.argsort(value, kind="stable")
        same = truth[order][1:] == truth[order][:-1]
        beside = np.append(same[0], same).astype(float) + np.append(same, same[-1])
        right = np.where(others == 0, beside[arrays.inverse(order)] / 2, right)
    return bool(len(truth) - right.sum() <= _NEARLY_NONE * blind)

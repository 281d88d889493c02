"""Operations on rows of probabilities or scores, with the labels on the last axis."""

import numpy as np

from relax_core.compiled import kernel
from relax_core.task.arrays import FEW_ROWS, Array, doubled_ranks

# Added before a logarithm, so that no one view can rule a label out.
FLOOR = 0.01
# Agreement counts in full from a tenth of the way between chance and perfect; and starts as if this many rows agreed.
_CLEAR_KAPPA, _ASSUMED_ROWS = 0.1, 10
_SINGLE = np.dtype(np.float32)


def logs(rows: Array, floor: float = FLOOR) -> Array:
    """log(rows + floor), in place."""
    if _are_few(rows):
        _logs(rows, float(floor))
        return rows
    rows += np.float32(floor)
    return np.log(rows, out=rows)


def sums(rows: Array) -> Array:
    """Row sums, as a column. Quicker than sum() on short rows."""
    total: Array = _sums(rows) if _are_few(rows) else np.einsum("...l->...", rows)[..., None]
    return total


def scaled(rows: Array) -> Array:
    """Rows scaled to 1, in place. Empty rows stay empty."""
    if _are_few(rows):
        _scale(rows)
    else:
        rows /= np.maximum(sums(rows), np.float32(1e-30))
    return rows


def softmax(logits: Array) -> Array:
    """In place."""
    if _are_few(logits):
        _softmax(logits)
        return logits
    logits -= logits[np.arange(len(logits)), logits.argmax(axis=1), None]  # Quicker than max() on short rows.
    np.exp(logits, out=logits)
    logits /= sums(logits)
    return logits


def _are_few(rows: Array) -> bool:
    return rows.ndim == 2 and len(rows) <= FEW_ROWS and rows.dtype == _SINGLE and rows.flags.carray


@kernel
def _logs(rows: Array, floor: float) -> None:
    for i in range(len(rows)):
        for y in range(rows.shape[1]):
            rows[i, y] = np.log(rows[i, y] + np.float32(floor))


@kernel
def _sums(rows: Array) -> Array:
    total = np.zeros((len(rows), 1), np.float32)
    for i in range(len(rows)):
        for y in range(rows.shape[1]):
            total[i, 0] += rows[i, y]
    return total


@kernel
def _scale(rows: Array) -> None:
    total = _sums(rows)
    for i in range(len(rows)):
        for y in range(rows.shape[1]):
            rows[i, y] /= max(total[i, 0], np.float32(1e-30))


@kernel
def _softmax(logits: Array) -> None:
    for i in range(len(logits)):
        most = np.float32(-np.inf)
        for y in range(logits.shape[1]):
            most = max(most, logits[i, y])
        for y in range(logits.shape[1]):
            logits[i, y] = np.exp(logits[i, y] - most)
    _scale(logits)


def agreement(rows: Array, label: Array, at_best: float = 1.0) -> float:
    """1 if the distributions clearly favour these labels, down to 0 at chance. A few rows prove little."""
    if not len(label):
        return 1.0
    chance = rows.mean(axis=0)[label].mean()
    kappa = (rows[np.arange(len(label)), label].mean() - chance + 1e-3) / max(at_best - chance + 1e-3, 1e-3)
    return float((len(label) * np.clip(kappa / _CLEAR_KAPPA, 0, 1) + _ASSUMED_ROWS) / (len(label) + _ASSUMED_ROWS))


def area_under_curve(scores: Array, others: Array) -> float:
    """The chance that one of the scores is above one of the others, with a tie as a half."""
    return float(doubled_ranks(np.sort(others), scores).mean() / 2 / len(others))


def with_runner_up(p: Array, first: Array) -> tuple[Array, Array]:
    """A label for each row, and the likeliest of its others."""
    others = p.copy()
    others[np.arange(len(others)), first] = -1
    return first, others.argmax(axis=1)

"""Notices known labels that are only corrections.

People mend the wrong guesses, and pass over the right ones. Learning from those labels alone would teach that the
priors are always wrong, and undo every guess that was right.
"""

import zlib
from collections.abc import Sequence

import numpy as np

from relax_core.features.feature import Feature
from relax_core.learn.inputs.evidence import Evidence, best_label
from relax_core.learn.inputs.memory import Memory, PastExamples
from relax_core.task.arrays import NONE, Array

# Features of stored examples only: labels, as hashes. The name of the prior's tells whether the task set `verdicts`.
_PRIOR, _RESULT = {False: "prior_then", True: "prior_then_for_verdicts"}, "label_then"
# From so many pins, priors that are merely weak can be told from priors whose mistakes were picked out:
# only the latter do far worse than chance.
_MANY, _SHARE_OF_CHANCE = 30, 0.6


def are_known(evidence: Evidence, memory: Memory) -> bool:
    """Whether today's known labels, with those that its nodes once had, are corrections."""
    if (guess := _guesses(evidence)) is None:
        return False
    known = evidence.known
    if memory.once_known is not None:
        known = np.where(known == NONE, memory.once_known[: len(known)], known)
    return _are_corrections(known, guess, len(evidence.labels), evidence.task.header.options.verdicts)


def features(evidence: Evidence, label: Array) -> list[Feature]:
    """What stored examples need for `presumed`: each node's label by its prior, and the `label` that it got."""
    if (guess := _guesses(evidence)) is None:
        return []
    hashes, verdicts = np.append(_hashes(evidence.labels), np.float32("nan")), evidence.task.header.options.verdicts
    return [Feature(_PRIOR[verdicts], None, hashes[guess]), Feature(_RESULT, None, hashes[label])]


def presumed(examples: PastExamples, labels: Sequence[str]) -> Array:
    """For each example that nobody corrected, the label it got, if the others' labels are corrections. Else NONE."""
    stored = examples.values([_PRIOR[False], _PRIOR[True], _RESULT])
    found = np.full(stored.shape, NONE)
    for k, hashed in enumerate(() if np.isnan(stored).all() else _hashes(labels)):
        found[stored == hashed] = k
    plain, stated, result = found.T
    are = _are_corrections(examples.label, np.maximum(plain, stated), len(labels), verdicts=bool((plain == NONE).all()))
    return np.where((examples.label == NONE) & are, result, NONE)


def _guesses(evidence: Evidence) -> Array | None:
    """The priors' labels, in a task whose known labels can only be verdicts."""
    task = evidence.task
    if evidence.prior is None or ((task.known != NONE).any() and not task.header.options.verdicts):
        return None
    return best_label(evidence.prior)


def _are_corrections(known: Array, guess: Array, labels: int, verdicts: bool) -> bool:
    judged = (known != NONE) & (guess != NONE)
    count, right = int(judged.sum()), int((known == guess)[judged].sum())
    if 2 * right >= count or 2 * count > np.count_nonzero(guess != NONE):
        return False
    return verdicts or count < _MANY or right < _SHARE_OF_CHANCE * count / labels


def _hashes(labels: Sequence[str]) -> Array:
    return np.array([zlib.crc32(label.encode()) >> 8 for label in labels], np.float32)  # 24 bits are exact.

"""What past tasks' known nodes looked like. They need share no node with this task, which needs no known label."""

from collections.abc import Iterator

import numpy as np

from relax_core.features import transferable
from relax_core.learn.bias import corrections
from relax_core.learn.inputs.probabilities import logs
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.teaching import Lesson, teach
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import NONE

STAGE = Stage.MEMORY
_MOST_EXAMPLES = 20_000
_FADING = 0.95
_PRESUMED = 0.2  # A guess that nobody corrected may only have been overlooked.
_FLOOR = 0.001


def views(context: Context) -> Iterator[View]:
    if not (lessons := context.memory.lessons) or len(rows := context.examples_to_learn_from) == 0:
        return
    presumed = corrections.presumed(lessons, context.evidence.labels)
    rows = np.append(rows, np.flatnonzero(presumed != NONE))[:_MOST_EXAMPLES]
    inputs, label = context.looks, np.where(presumed == NONE, lessons.label, presumed)[rows]
    weight = _FADING ** lessons.age[rows] / np.sqrt(np.bincount(lessons.node[rows])[lessons.node[rows]])
    weight[presumed[rows] != NONE] *= _PRESUMED
    lesson = Lesson(lessons.values([found.name for found in inputs])[rows], label, weight, strength=1)
    learners = teach(
        lesson, transferable.matrix(inputs), [found.origin for found in inputs], context.folds.labels, context.monitor
    )
    for name, found in zip(("regression", "forest"), learners, strict=False):
        effects = found.effects if context.monitor.explaining else None
        yield View(f"past graphs: {name}", logs(found.p, _FLOOR), np.ones(len(found.p), bool), effects=effects)

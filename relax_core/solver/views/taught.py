"""What past tasks' known nodes looked like. They need share no node with this task, which needs no known label."""

from collections.abc import Iterator

import numpy as np

from relax_core.solver.context import Context
from relax_core.solver.features import looks
from relax_core.solver.rows import logs
from relax_core.solver.teaching import Lesson, teach
from relax_core.solver.view import Stage, View

STAGE = Stage.MEMORY
_MOST_EXAMPLES = 20_000
_FADING = 0.95
_FLOOR = 0.001


def views(context: Context) -> Iterator[View]:
    if not (lessons := context.memory.lessons) or len(rows := context.examples_to_learn_from) == 0:
        return
    rows, inputs = rows[:_MOST_EXAMPLES], context.looks
    weight = _FADING ** lessons.age[rows] / np.sqrt(np.bincount(lessons.node[rows])[lessons.node[rows]])
    lesson = Lesson(lessons.values([found.name for found in inputs])[rows], lessons.label[rows], weight, strength=1)
    learners = teach(
        lesson, looks.matrix(inputs), [found.origin for found in inputs], context.folds.labels, context.monitor
    )
    for name, found in zip(("regression", "forest"), learners, strict=False):
        effects = found.effects if context.monitor.explaining else None
        yield View(f"past graphs: {name}", logs(found.p, _FLOOR), np.ones(len(found.p), bool), effects=effects)

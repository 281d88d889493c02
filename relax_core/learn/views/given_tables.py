"""A relaxation through the tables that the task gave, anchored to the priors."""

from collections.abc import Iterator

import numpy as np

from relax_core.graph import adjacency
from relax_core.graph.sweep import pad
from relax_core.learn.inputs.probabilities import FLOOR, logs, scaled
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.spreading import SWEEPS
from relax_core.learn.stack.view import Stage, View

STAGE = Stage.NODES


def views(context: Context) -> Iterator[View]:
    evidence, folds, tables = context.evidence, context.folds, context.evidence.tables
    if len(tables) == 1:
        return
    propagator = context.on(adjacency.build(evidence.nodes, evidence.edges, evidence.table_of))
    uniform = np.full((evidence.nodes, folds.labels), 1 / folds.labels, np.float32)
    anchor, fixed = folds.seeds(uniform if context.prior is None else context.prior)
    each = pad(np.broadcast_to(tables[:, None], (len(tables), folds.count, *tables.shape[1:])))
    now, support = anchor.copy(), None
    for _ in range(context.monitor.allowed(SWEEPS)):
        support = propagator.through(now, each, support)
        now = np.where(fixed[..., None], anchor, (now + scaled(anchor * (support + np.float32(FLOOR)))) / 2)
    found = folds.read(propagator.through(now, each, support))
    reached = np.ptp(found, axis=1) > 1e-3
    yield View("given tables: anchored", logs(found), reached)

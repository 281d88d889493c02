"""A relaxation through the tables that the task gave, anchored to the priors."""

import numpy as np

from relax_core.graph import adjacency
from relax_core.graph.sweep import pad
from relax_core.learn.inputs.probabilities import FLOOR, logs, scaled
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.scores import NEIGHBOURS, Default, Scores, Source
from relax_core.learn.stack.spreading import SWEEPS
from relax_core.learn.stack.view import Stage, View


class Anchored(View):
    id, source, stage, needs_fit = "given_tables.anchored", Source("given tables", NEIGHBOURS), Stage.NODES, False
    default = Default(1)  # The user stated these tables.

    def fit(self, context: Context) -> Scores | None:
        return self.predict(context, True) if len(context.evidence.tables) > 1 else None

    def predict(self, context: Context, was_fitted: bool | None) -> Scores | None:
        evidence, folds, tables = context.evidence, context.folds, context.evidence.tables
        if len(tables) == 1 and not was_fitted:
            return None
        graph = context.on("given_tables", adjacency.build(evidence.nodes, evidence.edges, evidence.table_of))
        uniform = np.full((evidence.nodes, folds.labels), 1 / folds.labels, np.float32)
        anchor, fixed = folds.seeds(
            context.states.own("anchor", uniform if context.prior is None else context.prior.copy())
        )
        each = pad(np.broadcast_to(tables[:, None], (len(tables), folds.count, *tables.shape[1:])))
        now, support = anchor.copy(), None
        for _ in range(context.monitor.allowed(SWEEPS)):
            support = graph.through(now, each, "support", support)
            now = np.where(fixed[..., None], anchor, (now + scaled(anchor * (support + np.float32(FLOOR)))) / 2)
        found = folds.read(graph.through(now, each, "support", support))
        reached = np.ptp(found, axis=1) > 1e-3
        return Scores(logs(found), reached, predictor=True)


VIEWS = [Anchored()]

"""Each node's own prior, and its neighbours'."""

import numpy as np

from relax_core.learn.inputs.probabilities import logs
from relax_core.learn.stack.context import OWN_PRIOR, Context
from relax_core.learn.stack.scores import NEIGHBOURS, PRIOR, Default, Scores, Source
from relax_core.learn.stack.spreading import of_guesses
from relax_core.learn.stack.view import Stage, View

# A prior of 0 counts as this: it is a guess, and can be outvoted.
FLOOR = 0.001
_STATE = "priors"


class Own(View):
    id, source, stage, needs_fit = OWN_PRIOR, PRIOR, Stage.NODES, False
    default = Default(0.7)  # Under 1, since classifiers are apt to be too sure.

    def predict(self, context: Context, predictor: None) -> Scores | None:
        return None if context.prior is None else Scores(logs(context.prior.copy(), FLOOR))


class Neighbours(View):
    id, source, stage, needs_fit = (
        "neighbours_priors.spread",
        Source("neighbours' priors", NEIGHBOURS),
        Stage.NODES,
        False,
    )
    default = Default(0.4)  # Many guesses, but not independent ones.

    def predict(self, context: Context, predictor: None) -> Scores | None:
        if context.prior is not None:
            return of_guesses(context, context.graph, context.prior * context.evidence.has_prior[:, None], _STATE)
        stored = context.states.read(_STATE)
        return None if stored is None else of_guesses(context, context.graph, np.zeros_like(stored), _STATE)


VIEWS = [Own(), Neighbours()]

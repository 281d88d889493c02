"""How often past tasks gave a node each label on their own evidence. Final labels would lock early mistakes in."""

from relax_core.learn.inputs.probabilities import logs, sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.past import EARLIER_LABELS, EARLIER_LINKS, past_graph
from relax_core.learn.stack.scores import Default, Scores, Source, When
from relax_core.learn.stack.spreading import of_guesses
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import NONE, Array

# A known label counts as this many guesses, and takes the place of the node's own.
_KNOWN = 4
_WHEN = (When.MEMORY_AGREES, When.GUESSES)


class Counts(View):
    """Of all tasks, or of recent ones, for nodes that change."""

    source, stage, in_models = Source("counts", EARLIER_LABELS, is_memory=True), Stage.MEMORY, False
    default = Default(0.65, _WHEN)  # Only counts remember priors; edges say the rest better.

    def __init__(self, recent: bool) -> None:
        self.id, self._recent = "counts.recent" if recent else "counts.all", recent

    def fit(self, context: Context) -> Scores | None:
        if (past := context.memory.past) is None:
            return None
        n, folds = context.evidence.nodes, context.folds
        once_known = past.latest_known[:n] != NONE
        # A label that was once known says more than any count. Hidden nodes stand for those that never were.
        needed, reached = (~once_known | (folds.copy > 0))[:, None], once_known | (sums(past.own[:n])[:, 0] > 0)
        return Scores(
            logs(_shares((past.recent_own if self._recent else past.own)[:n]), 1 / folds.labels) * needed, reached
        )


class NeighboursCounts(View):
    id, stage, in_models = "counts_of_neighbours.spread", Stage.MEMORY, False
    source = Source("counts of neighbours", EARLIER_LINKS, is_memory=True)
    default = Default(0.4, _WHEN)  # As neighbours' priors.

    def fit(self, context: Context) -> Scores | None:
        # With hidden nodes this would leak: their labels shaped their neighbours' counts.
        if (past := context.memory.past) is None or len(context.folds.hidden):
            return None
        guesses = _shares(past.own * (past.latest_known == NONE)[:, None] + _KNOWN * past.known)
        return of_guesses(context, past_graph(context), guesses, None)


def _shares(counts: Array) -> Array:
    """C / (ΣC + 1): a node's own history, which tasks about other nodes do not dilute."""
    found: Array = counts / (sums(counts) + 1)
    return found


VIEWS = [Counts(recent=False), Counts(recent=True), NeighboursCounts()]

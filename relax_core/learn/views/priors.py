"""Each node's own prior, and its neighbours'."""

from collections.abc import Iterator

from relax_core.learn.inputs.probabilities import logs
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.spreading import from_guesses
from relax_core.learn.stack.view import Stage, View

STAGE = Stage.NODES
# A prior of 0 counts as this: it is a guess, and can be outvoted.
_FLOOR = 0.001


def views(context: Context) -> Iterator[View]:
    if (prior := context.prior) is not None:
        yield View("prior: own", logs(prior.copy(), _FLOOR))
        guesses = prior * context.evidence.has_prior[:, None]
        yield from_guesses(context, "neighbours' priors: spread", context.graph, guesses)

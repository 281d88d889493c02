"""How often past tasks gave a node each label on their own evidence. Final labels would lock early mistakes in."""

from collections.abc import Iterator

from relax_core.learn.inputs.probabilities import logs, sums
from relax_core.learn.stack.context import Context
from relax_core.learn.stack.remembered import joined
from relax_core.learn.stack.spreading import from_guesses
from relax_core.learn.stack.view import Stage, View
from relax_core.task.arrays import NONE, Array

STAGE = Stage.MEMORY
# A known label counts as this many guesses, and takes the place of the node's own.
_KNOWN = 4


def views(context: Context) -> Iterator[View]:
    if (past := context.memory.past) is None:
        return
    n, folds = context.evidence.nodes, context.folds
    once_known = sums(past.known[:n])[:, 0] > 0
    # A label that was once known says more than any count. Hidden nodes stand for those that never were.
    needed, reached = (~once_known | (folds.copy > 0))[:, None], once_known | (sums(past.own[:n])[:, 0] > 0)
    for name, counts in (("all", past.own), ("recent", past.recent_own)):
        yield View(f"counts: {name}", logs(_shares(counts[:n]), 1 / folds.labels) * needed, reached)
    # With hidden nodes this would cheat: their labels shaped their neighbours' counts.
    if not len(folds.hidden):
        graph = joined(context, past, past.links)
        guesses = _shares(past.own * (past.latest_known == NONE)[:, None] + _KNOWN * past.known)
        yield from_guesses(context, "counts of neighbours: spread", graph, guesses)


def _shares(counts: Array) -> Array:
    """C / (ΣC + 1): a node's own history, which tasks about other nodes do not dilute."""
    found: Array = counts / (sums(counts) + 1)
    return found

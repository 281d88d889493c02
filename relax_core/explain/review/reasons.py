"""What a page says beside the model's reasons: verdicts, the sources of the answer, and earlier tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel

from relax_core.explain.links import Stance
from relax_core.explain.reasons import Why
from relax_core.explain.review.solved import Solved
from relax_core.explain.sentences import listed, quoted
from relax_core.knowledge.reading.browsing import Spell
from relax_core.knowledge.reading.current import CurrentLabel
from relax_core.learn.objectives.stacking import sources

# A source is named if its margin is this large, and this share of the largest.
_LEAST_MARGIN, _LEAST_SHARE = 0.1, 0.25
_CLOSE = 0.1  # between the probabilities of the two likeliest labels
_MOST_NAMED = 3


class Reason(BaseModel):
    text: str
    stance: Stance | None = None  # towards its label; in a ranking, towards a high place


def of_verdicts(held: CurrentLabel, pinned: bool, given: str | None) -> Iterator[Reason]:
    """What people have said of the node itself. `pinned`: whether its pin counts. `given`: its label in the input."""
    if pinned:
        yield Reason(text=f"It was pinned as {held.pin} on {held.pin_time:%Y-%m-%d at %H:%M} UTC.")
    elif held.pin:
        yield Reason(text=f"Its pin, {held.pin}, does not count, since a task gave it another label afterwards.")
    if given:
        yield Reason(text=f"The input labels it {given}.")
    if held.known and not given:
        yield Reason(text=f"It was known as {held.known} in the task {held.known_task}.")


def of_task(solved: Solved, at: int, label: str | None) -> Iterator[Reason]:
    """What the solver went by."""
    if label is None:
        yield Reason(
            text="It has no label, since no evidence reaches it, its likeliest labels tie, "
            "or the known labels are too biased to give it one."
        )
        return
    if solved.rank is not None and not solved.places[at]:
        yield Reason(text="The ranking lists only some kinds of node, or only its top, and leaves this one out.")
        return
    margins, named = Counter[str](), {name: source for name, source in sources().items() if source.reason}
    for name, margin in solved.result.margins.items():
        if name in named:
            margins[named[name].reason] += float(margin[at])  # type: ignore[assignment]
    lacking = {source.reason: source.lacking or source.reason for source in named.values()}
    least = max([_LEAST_MARGIN, *(_LEAST_SHARE * abs(margin) for margin in margins.values())])
    helped = [name for name, margin in margins.most_common() if margin >= least][:_MOST_NAMED]
    hindered = [name for name, margin in margins.most_common()[::-1] if margin <= -least][:_MOST_NAMED]
    # Margins are of the likeliest label, which need not be the one that it is ranked by.
    if not solved.result.ordered_only and label != solved.name(solved.result.label[at]):
        return
    if helped:
        rests = f"most on {helped[0]}, then on {listed(helped[1:])}" if helped[1:] else f"on {helped[0]}"
        yield Reason(text=f"Its {'place' if solved.result.ordered_only else 'label'} rests {rests}.", stance="for")
    if solved.result.ordered_only:
        if hindered:
            yield Reason(
                text=f"It would rank higher but for {listed([lacking[name] for name in hindered])}.",
                stance="against",
            )
        return
    p = solved.result.probabilities[at]
    best, second = np.argsort(-p, kind="stable")[:2]
    if p[best] - p[second] < _CLOSE:
        yield Reason(text=f"It is a close call with {quoted(solved.labels[second])}.", stance="against")


def of_model(why: Why) -> Iterator[Reason]:
    yield from (Reason(text=each.text, stance="for" if each.effect > 0 else "against") for each in why.reasons)
    yield from (Reason(text=text, stance=stance) for text, stance in why.summary)
    if not why.degree:
        yield Reason(text="It has no links.")


def of_history(history: Sequence[Spell], task: str, label: str) -> Iterator[Reason]:
    counts: Counter[str] = Counter()
    for spell in history:
        if spell.label and not spell.known:
            counts[spell.label] += spell.tasks - (spell.last_task == task)
    for usual, times in (+counts).most_common(1):
        total = counts.total()
        share = f"{times} of the {total} other tasks" if times < total else f"all {total} other tasks"
        share = {1: "the one other task", 2: "both other tasks"}.get(total, share) if times == total else share
        text = f"It was {quoted(usual)} in {share} that labelled it."
        yield Reason(text=text, stance="for" if usual == label else "against")

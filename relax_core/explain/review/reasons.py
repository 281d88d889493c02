"""Reasons in plain sentences. Each says a count or a comparison that a reader can check."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel

from relax_core.explain.links import Stance
from relax_core.explain.review.columns import HIGH, Likeness
from relax_core.explain.review.neighbours import Near
from relax_core.explain.review.solved import Solved
from relax_core.ingest.values.reading import counted
from relax_core.knowledge.reading.browsing import Spell
from relax_core.knowledge.reading.current import CurrentLabel
from relax_core.learn.inputs.evidence import TIE
from relax_core.learn.objectives.stacking import sources

# A source is named if its margin is this large, and this share of the largest.
_LEAST_MARGIN, _LEAST_SHARE = 0.1, 0.25
_CLOSE = 0.1  # between the probabilities of the two likeliest labels
_MOST_COLUMNS, _MOST_NAMED = 3, 3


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
        rests = f"most on {helped[0]}, then on {_listed(helped[1:])}" if helped[1:] else f"on {helped[0]}"
        yield Reason(text=f"Its {'place' if solved.result.ordered_only else 'label'} rests {rests}.", stance="for")
    if solved.result.ordered_only:
        if hindered:
            yield Reason(
                text=f"It would rank higher but for {_listed([lacking[name] for name in hindered])}.",
                stance="against",
            )
        return
    p = solved.result.probabilities[at]
    best, second = np.argsort(-p, kind="stable")[:2]
    if p[best] - p[second] < _CLOSE:
        yield Reason(text=f"It is a close call with {solved.labels[second]}.", stance="against")
    elif hindered:
        yield Reason(text=f"Some evidence favours {solved.labels[second]}: {_listed(hindered)}.", stance="against")


def of_values(solved: Solved, at: int, label: str) -> Iterator[Reason]:
    evidence, code = solved.evidence, solved.labels.index(label)
    if evidence.prior is not None and evidence.has_prior[at]:
        most = evidence.prior[at].max()
        best = np.flatnonzero(evidence.prior[at] >= most - TIE).tolist()
        names = _listed([solved.labels[k] for k in best[:_MOST_NAMED]]) + " equally" * (len(best) > 1)
        text = f"Its prior favours {names}, at {'over 99%' if 0.995 <= most < 1 else f'{most:.0%}'}."
        yield Reason(text=text, stance="for" if code in best else "against")
    if solved.task.header.options.method == "auto":
        for found in solved.columns.of(at, code)[:_MOST_COLUMNS]:
            text = _ranked_value(found) if solved.result.ordered_only else _labelled_value(found, label)
            yield Reason(text=text, stance="for" if found.errors > 0 else "against")


def of_neighbours(near: Sequence[Near], label: str | None, ranked: bool) -> Iterator[Reason]:
    own, past = ([each for each in near if (each.edge is None) == side] for side in (False, True))
    if not near:
        yield Reason(text="It has no links.")
    for group, which in ((own, "neighbour"), (past, "past neighbour")):
        if group and label is not None:
            yield from (_of_ranked if ranked else _of_labelled)(group, which, label)


def of_history(history: Sequence[Spell], task: str, label: str) -> Iterator[Reason]:
    counts: Counter[str] = Counter()
    for spell in history:
        if spell.label and not spell.known:
            counts[spell.label] += spell.tasks - (spell.last_task == task)
    for usual, times in (+counts).most_common(1):
        total = counts.total()
        share = f"{times} of the {total} other tasks" if times < total else f"all {total} other tasks"
        share = {1: "the one other task", 2: "both other tasks"}.get(total, share) if times == total else share
        text = f"It was {usual} in {share} that labelled it."
        yield Reason(text=text, stance="for" if usual == label else "against")


def _of_labelled(group: Sequence[Near], which: str, label: str) -> Iterator[Reason]:
    counts = Counter((each.label, each.stance) for each in group if each.label and each.stance)
    helping, hindering = ([key for key, _ in counts.most_common() if key[1] == side] for side in ("for", "against"))
    for theirs, side in helping[:2] + hindering * (len(hindering) == 1):
        count = counts[theirs, side]
        known = sum(each.known for each in group if (each.label, each.stance) == (theirs, side))
        text = f"{_some(count, len(group), which)} {theirs}"
        text += " (known)" if known == count else f" ({known:,} known)" if known else ""
        if (theirs == label) != (side == "for"):
            text += f", and here {label} nodes {'often' if side == 'for' else 'seldom'} have such neighbours"
        yield Reason(text=f"{text}.", stance=side)
    if len(hindering) > 1:
        names = list(dict.fromkeys(theirs or "" for theirs, _ in hindering))
        named = f"{names[0]} or {names[1]}" if len(names) == 2 else f"of {len(names)} other labels, such as {names[0]}"
        text = f"{_some(sum(counts[key] for key in hindering), len(group), which)} {named}."
        yield Reason(text=text, stance="against")
    if not any(each.label for each in group):
        yield Reason(text=f"None of its {which}s has a label.")


def _of_ranked(group: Sequence[Near], which: str, label: str) -> Iterator[Reason]:
    confirmed = [each.id for each in group if each.label == label]
    cleared = sum(each.label not in (None, label) for each in group)
    if confirmed:
        named = _listed([*confirmed[:_MOST_NAMED], *["others"] * (len(confirmed) > _MOST_NAMED)])
        yield Reason(text=f"{_some(len(confirmed), len(group), which)} confirmed as {label}: {named}.", stance="for")
    elif which == "neighbour":
        yield Reason(text=f"{_some(0, len(group), which)} confirmed as {label}.")
    if cleared:
        yield Reason(text=f"{_some(cleared, len(group), which)} cleared.", stance="against")


def _some(count: int, total: int, noun: str) -> str:
    """As in "3 of its 5 neighbours are"."""
    if total == 1:
        return f"Its one {noun} is{' not' * (not count)}"
    if count == total:
        return f"Both its {noun}s are" if total == 2 else f"All {total:,} of its {noun}s are"
    return f"{f'{count:,}' if count else 'None'} of its {counted(total, noun)} {'are' if count > 1 else 'is'}"


def _labelled_value(found: Likeness, label: str) -> str:
    others = {"text": "with that word", "category": "with that value"}.get(found.column.type, "with values near that")
    hits = "none" if not found.hits else "all" if found.hits == found.alike else f"{found.hits:,}"
    verb = "are" if found.hits > 1 else "is"
    return f"{_value(found)}. Of the {found.alike:,} known nodes {others}, {hits} {verb} {label}."


def _ranked_value(found: Likeness) -> str:
    where = ""
    if found.column.type in ("number", "date") and abs(found.below - 0.5) > 0.2:
        ends = ("lowest", "highest") if found.column.type == "number" else ("earliest", "latest")
        where = f", among the {ends[found.below > 0.5]} {np.ceil(100 * min(found.below, 1 - found.below)) or 1:.0f}%"
    return f"{_value(found)}{where}. {found.hits:,} of {found.alike:,} such nodes rank in the top {HIGH:.0%}."


def _value(found: Likeness) -> str:
    name = f"column {found.column.name}" if found.column.name.isdecimal() else found.column.name
    return f"Its {name} has “{found.value}”" if found.column.type == "text" else f"Its {name} is {found.value:.60}"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

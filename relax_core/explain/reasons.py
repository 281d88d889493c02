"""Why a node of a graph has its label: the model chooses the reasons, and the input gives their figures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from relax_core.explain.links import EdgeIndex, NodeEdges, Stance
from relax_core.explain.sentences import Writer, listed, quoted
from relax_core.explain.variants import Star
from relax_core.explain.weighing import Batch, Question, Weigher
from relax_core.features.feature import Origin, Whose
from relax_core.learn.inputs.evidence import TIE, Evidence
from relax_core.task import arrays
from relax_core.task.arrays import NONE, Array

# Each neighbour that is asked about takes a copy of all the others, so the cost is the square of this.
MOST_ASKED = 24
_MOST_FOR, _MOST_AGAINST, _MOST_GROUPS, _MOST_COLUMNS, _MOST_WORDS = 4, 2, 2, 8, 5
# An effect under this, or under this share of the largest, is not worth a line.
_LEAST_EFFECT, _LEAST_SHARE = 0.02, 0.1
_FIRST_FOR = 6  # So many neighbours that speak for the label are listed before any that speaks against it.


class Weighed(BaseModel):
    text: str
    effect: float  # what the log odds of the explained label lose without it; against that label if negative


class ColumnEffect(BaseModel):
    name: str
    of: Whose  # whose values these are
    value: str | None  # the node's own
    effect: float  # what it adds to the log odds of the node's label over its rivals; against it if negative
    words: list[str] = []  # of a text, those that pull hardest the same way

    def __str__(self) -> str:
        name = f"column {self.name}" if self.name.isdecimal() else self.name
        return f"its {name}" if self.of in ("node", "graph") else f"its {self.of}' {name}"


class Near(NamedTuple):
    """A neighbour."""

    id: str
    at: int  # in the task, or NONE
    label: str | None
    known: bool
    weight: float  # of its edges; for a link of past tasks, how many had it
    edge: int | None  # the first of them, or None for a link of past tasks alone
    effect: float | None = None  # None if the model was not asked
    stance: Stance | None = None
    pinned: bool = False


class Why(NamedTuple):
    reasons: list[Weighed]  # single neighbours and columns, for and then against, the strongest first
    summary: list[tuple[str, Stance | None]]  # its prior, and its neighbours by label
    neighbours: list[Near]  # the most telling first. Of a hub's, only some
    degree: int  # how many neighbours it has in all
    columns: list[ColumnEffect]


class GraphReasons:
    def __init__(self, evidence: Evidence, label: Array, is_ranking: bool, scope: str) -> None:
        """`label` has each node's final one. `scope` is from `scope_of`."""
        self._evidence, self._label, self._is_ranking = evidence, label, is_ranking
        self.links, self._writer = EdgeIndex(evidence), Writer(evidence.task, label, is_ranking, scope)

    def of(
        self,
        node: int,
        label: str | None,
        weigher: Weigher | None,
        past: Sequence[Near] = (),
        today: Callable[[list[Near]], list[Near]] = list,
    ) -> Why:
        """For and against a label. `today` brings the labels of the task's neighbours up to date."""
        return self.later(Batch(), node, label, weigher, past, today)()

    def later(
        self,
        batch: Batch,
        node: int,
        label: str | None,
        weigher: Weigher | None,
        past: Sequence[Near],
        today: Callable[[list[Near]], list[Near]],
    ) -> Callable[[], Why]:
        """The same, once the batch has all its questions."""
        edges = self.links.of(node)
        edges = NodeEdges(*(values[edges.other != node] for values in edges))
        others, first, which = np.unique(edges.other, return_index=True, return_inverse=True)
        near = self._likeliest_to_tell(node, edges.edge, others, which, label)
        near = [each._replace(edge=int(edges.edge[first[others.searchsorted(each.at)]])) for each in near]
        past = sorted(past, key=lambda each: (not each.known, each.label != label, -each.weight, each.id))
        groups, read = self._groups(others, label), past if weigher and weigher.reads_past_links else []
        asked = [*near, *read[: max(MOST_ASKED - len(near), MOST_ASKED // 3)]]
        names, weigh = list(groups) if len(near) == len(others) and not read else [], None
        if weigher and label is not None:
            question = self._question(node, edges, asked, names, len(asked) == len(others) + len(read), label)
            weigh = batch.ask(weigher, self._evidence, question)

        def why() -> Why:
            log_odds, of_columns = weigh() if weigh else (np.zeros(1), {})
            lost, columns = (log_odds[0] - log_odds[1:]).tolist(), self._columns(node, of_columns)
            effects = dict(zip((each.id for each in asked), lost, strict=False))
            found, solved = _most_telling_first([*today(near), *past], effects), {each.id: each for each in near}
            summary = self._of_prior(node, label) if weigher else []
            has_changed = any(each.label != solved.get(each.id, each).label for each in found)
            group_effects = dict(zip(names, lost[len(asked) :], strict=False))
            for name, members in groups.items():
                text = self._writer.of_group(members, len(others), name, has_changed)
                summary.append((text, _stance(group_effects.get(name, 0), _LEAST_EFFECT)))
            reasons = self._reasons(node, edges, found, solved, columns, label) if label is not None else []
            return Why(reasons, summary, found, len(others) + len(past), columns)

        return why

    def _likeliest_to_tell(self, node: int, edge: Array, others: Array, which: Array, label: str | None) -> list[Near]:
        """A label spreads furthest from a known node, over a heavy edge, and from a node with few other edges.

        Each relation is read apart, so one owner may count for as much as a hundred correspondents.
        `which` is each edge's position in `others`.
        """
        evidence, theirs, given = self._evidence, self._label[others], self._evidence.task.edges
        relation, of_edges = given.relation[edge].astype(np.intp), evidence.edges.weight[edge]
        kind = 2 * relation + ((relation != 0) & (given.source[edge] == node))
        weight, share = np.bincount(which, of_edges), np.bincount(which, of_edges / np.bincount(kind)[kind])
        known = evidence.known[others] != NONE
        is_alike = theirs == (evidence.labels.index(label) if label in evidence.labels else NONE)
        worth = share * (1 + 3 * known) * (1 + 3 * is_alike) / np.sqrt(self.links.degree[others])
        chosen = np.argsort(-worth, kind="stable")[:MOST_ASKED]
        names = [None if code == NONE else evidence.labels[code] for code in theirs[chosen].tolist()]
        ids, at = arrays.take(evidence.task.ids, others[chosen]), others[chosen].tolist()
        return list(map(Near, ids, at, names, known[chosen].tolist(), weight[chosen].tolist(), at))

    def _groups(self, others: Array, label: str | None) -> dict[str, Array]:
        """The neighbours with the node's label, and those with the commonest others."""
        labels, theirs = self._evidence.labels, self._label[others]
        counts = np.bincount(theirs + 1, minlength=len(labels) + 1)[1:]
        order = sorted(np.flatnonzero(counts).tolist(), key=lambda code: (labels[code] != label, -counts[code]))
        return {labels[code]: others[theirs == code] for code in order[:_MOST_GROUPS]}

    def _question(
        self, node: int, edges: NodeEdges, asked: list[Near], groups: list[str], is_whole: bool, label: str
    ) -> Question:
        """The node as it is, then without each neighbour, and then without each group."""
        evidence, at = self._evidence, np.array([node, *(each.at for each in asked)])
        is_past = np.array([False, *(each.edge is None for each in asked)])
        link, other = np.nonzero((edges.other[(rows := np.isin(edges.other, at))][:, None] == at) & ~is_past)
        past = np.flatnonzero(is_past)
        none = np.full(len(past), NONE)
        known = arrays.positions([None, *(each.label if each.known else None for each in asked)], evidence.labels)
        today = other, edges.edge[rows][link], edges.table[rows][link]
        ids = arrays.text_column([evidence.task.ids[node], *(each.id for each in asked)])
        links = NodeEdges(*map(np.append, today, (past, none, 0 * none)))
        star = Star(ids, at, known.astype(np.int16), links, is_whole)
        alone = ~np.eye(len(at), dtype=bool)
        alone[0] = True
        by_label = [[True, *(each.label != name or each.edge is None for each in asked)] for name in groups]
        return Question(star, np.array([*alone, *by_label]), label)

    def _columns(self, node: int, effects: Mapping[Origin, float]) -> list[ColumnEffect]:
        strongest = sorted(effects, key=lambda key: -abs(effects[key]))
        whole, own = [key for key in strongest if key.word is None][:_MOST_COLUMNS], self._writer.own
        least = _least(effects[key] for key in whole)

        def words(key: Origin) -> list[str]:
            same = (other for other in strongest if other[:2] == key[:2] and effects[other] * effects[key] > 0)
            return [other.word for other in same if other.word][:_MOST_WORDS]

        return [
            ColumnEffect(
                name=key.column,
                of=key.of,
                value=own[key.column].shown(node) if key.of == "node" and key.column in own else None,
                effect=effects[key],
                words=words(key),
            )
            for key in whole
            if abs(effects[key]) >= least
        ]

    def _reasons(
        self,
        node: int,
        edges: NodeEdges,
        near: list[Near],
        solved: Mapping[str, Near],
        columns: list[ColumnEffect],
        label: str,
    ) -> list[Weighed]:
        of_columns = [
            Weighed(text=text, effect=each.effect)
            for each in columns
            if (text := self._writer.of_column(Origin(each.name, each.of), each.words, node, edges, label))
        ]
        causes: list[Near | Weighed] = [*(each for each in near if each.stance), *of_columns]
        causes.sort(key=lambda each: -abs(each.effect or 0))
        helping, hindering = ([each for each in causes if side * (each.effect or 0) > 0] for side in (1, -1))
        least = _least(each.effect or 0 for each in helping[:1])
        return [
            each if isinstance(each, Weighed) else self._of_neighbour(node, each, solved.get(each.id, each), label)
            for each in (*helping[:_MOST_FOR], *hindering[:_MOST_AGAINST])
            if abs(each.effect or 0) >= least
        ]

    def _of_neighbour(self, node: int, near: Near, solved: Near, label: str) -> Weighed:
        if (near.label, near.known) != (solved.label, solved.known):
            return Weighed(text=f"It is linked to {near.id}, whose label has changed since.", effect=near.effect or 0)
        edge, theirs = None if near.edge is None else self.links.described(near.edge, node) or "", np.empty(0, int)
        if near.at != NONE and not near.known:
            theirs = arrays.distinct(self.links.of(near.at).other)
            theirs = theirs[(theirs != node) & (theirs != near.at)]
        about = label if self._is_ranking or (near.effect or 0) > 0 else near.label or label
        state = "pinned as" if near.pinned else "known as" if near.known else "labelled"
        text = self._writer.of_neighbour(near.id, near.label, state, edge, theirs, about)
        if near.label == label and (near.effect or 0) < 0:  # It would read as a reason for the label.
            text += f" Even so, the model finds {quoted(label)} likelier without this link."
        return Weighed(text=text, effect=near.effect or 0)

    def _of_prior(self, node: int, label: str | None) -> list[tuple[str, Stance | None]]:
        evidence = self._evidence
        if evidence.prior is None or not evidence.has_prior[node]:
            return []
        most = evidence.prior[node].max()
        best = [evidence.labels[k] for k in np.flatnonzero(evidence.prior[node] >= most - TIE)]
        names = listed(list(map(quoted, best[:3]))) + " equally" * (len(best) > 1)
        text = f"Its prior favours {names}, at {'over 99%' if 0.995 <= most < 1 else f'{most:.0%}'}."
        return [(text, "for" if label in best else "against")]


def _most_telling_first(near: Sequence[Near], effects: Mapping[str, float]) -> list[Near]:
    least = _least(effect for effect in effects.values() if effect > 0) / 2
    found = [
        each._replace(effect=effects.get(each.id), stance=_stance(effects.get(each.id, 0), least)) for each in near
    ]
    found.sort(key=lambda each: -abs(each.effect or 0) * bool(each.stance))
    first_for = {each.id for each in [each for each in found if each.stance == "for"][:_FIRST_FOR]}
    return sorted(found, key=lambda each: each.id not in first_for)


def _least(effects: Iterable[float]) -> float:
    return max([_LEAST_EFFECT, *(_LEAST_SHARE * abs(effect) for effect in effects)])


def _stance(effect: float, least: float) -> Stance | None:
    return None if abs(effect) < least else "for" if effect > 0 else "against"

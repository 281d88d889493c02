"""Builds the views that a task's evidence allows, blends them, and decides. docs/method.md explains it."""

import itertools
from functools import cached_property

import numpy as np

from relax_core.model.arrays import NONE, Array
from relax_core.model.schema import Options
from relax_core.solver import graph as graphs
from relax_core.solver.auto import blend, confidence, learned, one_label, remembered, training_priors
from relax_core.solver.auto import views as alike
from relax_core.solver.auto.folds import Folds
from relax_core.solver.auto.steps import extend
from relax_core.solver.auto.views import Views
from relax_core.solver.evidence import Evidence, Solution, Workings, best_label, fix_known
from relax_core.solver.memory import Memory, Past, Trials
from relax_core.solver.sweep import Progress

_RELATIONS_LEARNED = 6


def solve(evidence: Evidence, memory: Memory, options: Options, progress: Progress, explaining: bool) -> Solution:
    return _Solver(evidence, memory, options, progress, explaining).solve()


class _Solver:
    def __init__(
        self, evidence: Evidence, memory: Memory, options: Options, progress: Progress, explaining: bool
    ) -> None:
        self.evidence, self.memory, self.options = evidence, memory, options
        self.labels, self.known = len(evidence.labels), evidence.known
        self.has_tables = len(evidence.tables) > 1
        # An edge with a given table does not say "alike", so only the view of given tables has it.
        edges = evidence.edges
        self.edges = edges.where(evidence.table_of[edges.relation] == 0) if self.has_tables else edges
        self.graph = graphs.plain(evidence.nodes, self.edges.source, self.edges.target, self.edges.weight)
        self.folds = Folds.plan(self.known, np.flatnonzero(evidence.given), self.labels, len(self.graph.neighbour))

        ticks, expected = itertools.count(), 45 + 20 * (evidence.prior is not None) + 72 * bool(memory.past)
        heard = (self.known != NONE) | evidence.guessed
        self.views = Views(
            self.folds,
            lambda: progress(min(next(ticks), expected), expected),
            options.max_iterations,
            explaining,
            heard,
        )
        self.counts = np.bincount(self.known[self.known != NONE], minlength=self.labels)
        self.notes: list[str] = []
        # Priors on every node leave less to the views of known labels alone.
        self.unguessed = 1 - 0.85 * float(evidence.guessed.mean())

    def solve(self) -> Solution:
        past, evidence = self.memory.past, self.evidence
        present = np.flatnonzero(self.counts if past is None else self._all_counts(past))
        guessed = evidence.guessed[self.known == NONE].any() or (past is not None and past.own.any())
        if len(present) < 2 and not guessed and not self.has_tables:
            return self._one_label(present)

        self._own_views()
        if self._ranks_by(present):
            # Beside priors too, the walk is what says most about the one known label.
            scores = np.zeros((evidence.nodes, self.labels), np.float32)
            scores[:, present[0]] = np.log(self._chances(present[0]) + 1e-6)
            self.views.add("graph", "walk", scores - scores.mean(axis=0), 0.7)
        trials = self._trials()
        fitted = blend.fit(self.views.all, [trials])
        logits = fitted.logits(self.views.all)
        p, own = self._decide(logits.copy() if past else logits, self.views.heard, self._whole_graph)
        label = own
        if past:
            trusted = remembered.trust(past, own)
            graph = self._memory_views(past, trusted)
            trials = self._trials()
            fitted = blend.fit(self.views.all, blend.pooled(trials, past.trials))
            logits = fitted.logits(self.views.all)
            # Less beside priors, so that a prior that is all but certain can outweigh a past label.
            if view := remembered.with_once_known(logits, self.folds, past, trusted * max(self.unguessed, 0.6)):
                logits += view.scores
                self.views.all["once known: label"] = view
                fitted = fitted._replace(weights=np.append(fitted.weights, 1))
            p, label = self._decide(logits, self.views.heard, graph)

        # A known node's own label is what its fold said, so that later trials of it stay honest.
        own = np.where((self.known == NONE) | (self.folds.copy > 0), own, np.int16(NONE))
        confidence.calibrate(p, fitted)
        fix_known(p, self.known)
        label = np.where(self.known == NONE, label, self.known)
        return self._solution(p, label, own, fitted, trials)

    def _solution(
        self, p: Array, label: Array, own: Array, fitted: blend.Blend | None = None, trials: Trials | None = None
    ) -> Solution:
        views, workings = self.views, None
        if views.explaining and fitted:
            parts = {
                name: weight * view.scores
                for (name, view), weight in zip(views.all.items(), fitted.weights, strict=True)
            }
            parts["no graph: bias"] = np.broadcast_to(fitted.bias, p.shape)
            sources = np.array([view.source for view in views.all.values()])
            voices = [voice._replace(say=fitted.weights[sources == voice.source].sum()) for voice in views.voices]
            workings = Workings(parts, voices, views.moves)
        most = self.options.max_iterations
        calibrated = fitted is not None and fitted.left_out is not None
        return Solution(
            p,
            label,
            own,
            min(views.sweeps, most),
            views.sweeps <= most,
            calibrated,
            tuple(self.notes),
            trials,
            workings,
        )

    def _own_views(self) -> None:
        views, evidence, several = self.views, self.evidence, np.count_nonzero(self.counts) > 1
        learnable = several and self.labels <= learned.MOST_LABELS and len(self.folds.hidden) >= blend.FEWEST_TO_FIT
        seeds, fixed = self.folds.seeds()
        # The frequency of a few known labels is mostly chance.
        enough = min(self.counts.sum() / blend.FEWEST_TO_CALIBRATE, 1) * self.unguessed
        alike.from_frequency(views, self.counts, self.known, 0.2 * enough * several)
        if several:
            alike.from_known(views, "graph", self.graph, seeds, fixed, self.unguessed)
        if learnable:
            learned.from_degree(views, self.graph, seeds, fixed, 0.2 * enough)

        start = np.full((evidence.nodes, self.labels), 1 / self.labels, np.float32) if self.has_tables else None
        if evidence.prior is not None and evidence.guessed.any():
            start = prior = self._honest_prior(evidence.prior)
            views.add("prior", "own", alike.logs(prior.copy(), 0.001), 0.7)
            seeds = alike.from_guesses(views, "neighbours' priors", self.graph, prior * evidence.guessed[:, None], 1)
            if learnable:
                learned.from_corrections(views, self.graph, prior, seeds, fixed)
        if learnable and len(self.edges):
            learned.from_learned_tables(views, self._by_relation(), seeds, fixed)
        if self.has_tables and start is not None:
            alike.from_tables(views, self._whole_graph, evidence.tables, start)

    def _honest_prior(self, prior: Array) -> Array:
        guessed, hidden = self.evidence.guessed, self.folds.hidden
        hidden, unknown = hidden[guessed[hidden]], np.flatnonzero(guessed & (self.known == NONE))
        if len(self.folds.hidden) < blend.FEWEST_TO_FIT or not len(unknown):
            return prior
        # So far no view has seen a prior.
        alone = {name: view._replace(weight=view.weight / self.unguessed) for name, view in self.views.all.items()}
        says = blend.softmax(blend.fit(alone, [self._trials()]).logits(alone))
        if not training_priors.looks_trained(prior, says, hidden, self.known[hidden], unknown):
            return prior
        self.notes.append(training_priors.NOTE)
        prior = prior.copy()
        prior[hidden] = training_priors.stand_ins(prior, says, hidden, self.known[hidden], unknown)
        return prior

    def _by_relation(self) -> graphs.Graph:
        """The graph with its commonest relations told apart, in each direction."""
        sizes = np.bincount(self.edges.relation)
        if len(sizes) == 1:
            return self.graph
        tables, commonest = np.zeros(len(sizes), np.int16), np.argsort(-sizes[1:], kind="stable")[:_RELATIONS_LEARNED]
        tables[commonest + 1] = 1 + 2 * np.arange(len(commonest))
        return graphs.build(self.evidence.nodes, self.edges, tables)

    @cached_property
    def _whole_graph(self) -> graphs.Graph:
        evidence = self.evidence
        return graphs.build(evidence.nodes, evidence.edges, evidence.table_of) if self.has_tables else self.graph

    def _memory_views(self, past: Past, trusted: float) -> graphs.Graph:
        """Adds them, and returns the graph with borrowed edges."""
        views, nodes, counts = self.views, len(past.known), self._all_counts(past)
        graph = remembered.joined(nodes, self.edges, past.links, weighted=False)
        share, latest = remembered.once_known(past)
        several = np.count_nonzero(counts) > 1
        if several:
            # These graphs hold today's edges too, so they take over most of the say of today's graph.
            for name, view in views.all.items():
                if view.source == "graph":
                    views.all[name] = view._replace(weight=view.weight * (1 - 0.9 * trusted))
            say = trusted * max(self.unguessed, 0.5)
            seeds = remembered.past_seeds(self.folds, (share + 2 * latest) / 3, self._pins(past))
            alike.from_known(views, "past edges", graph, *seeds, 0.7 * say)
            recent = remembered.joined(nodes, self.edges, past.recent_links, weighted=True)
            rows = past.recent_known / np.maximum(alike.sums(past.recent_known), 1)
            alike.from_known(
                views, "recent edges", recent, *remembered.past_seeds(self.folds, rows, self._pins(past)), 0.3 * say
            )
            alike.from_frequency(
                views, counts, self.known, 0.1 * min(counts.sum() / blend.FEWEST_TO_CALIBRATE, 1) * self.unguessed
            )
        # Counts repeat what borrowed edges say of known labels, but they alone remember priors.
        remembered.from_counts(views, past, trusted * (0.05 + 0.6 * (1 - self.unguessed * several)))
        if not len(self.folds.hidden):
            # With hidden nodes this would cheat: their labels shaped their neighbours' counts.
            guesses = remembered.guesses(past.own + 4 * past.known)
            alike.from_guesses(
                views, "counts of neighbours", graph, guesses, trusted * (1 - 0.9 * self.unguessed * several)
            )
        return graph

    def _pins(self, past: Past) -> Array:
        return np.full(len(past.known), NONE, np.int16) if self.memory.pins is None else self.memory.pins

    def _all_counts(self, past: Past) -> Array:
        """How many nodes have each label, counting those known earlier and borrowed ones."""
        rows, n = alike.scaled(past.known.copy()), len(self.known)
        fix_known(rows[:n], self.known)
        fix_known(rows[n:], self._pins(past)[n:])
        total: Array = rows.sum(axis=0, dtype=np.float64)
        return total

    def _trials(self) -> Trials:
        hidden = self.folds.hidden
        if len(hidden) < blend.FEWEST_TO_CALIBRATE and not self.evidence.guessed.any():
            # No view can name a label whose only node is hidden. Among few trials, that misleads.
            counts = self.counts if self.memory.past is None else self._all_counts(self.memory.past)
            hidden = hidden[counts[self.known[hidden]] > 1]
        return blend.trials_of(self.views.all, self.evidence.labels, hidden, self.known[hidden])

    def _decide(self, logits: Array, heard: Array, borrowed: graphs.Graph) -> tuple[Array, Array]:
        p = blend.softmax(logits)
        informed = heard
        for graph in {id(graph): graph for graph in (borrowed, self._whole_graph)}.values():
            if informed.all():
                break
            others = graph.nodes - len(p)
            rows = np.concatenate([p, np.full((others, self.labels), 1 / self.labels, np.float32)])
            fix_known(rows[: len(p)], np.where(self.folds.copy > 0, NONE, self.known))
            informed = extend(*graph[:4], self.evidence.tables, rows, np.append(informed, np.zeros(others, bool)))
            p, informed = rows[: len(p)], informed[: len(p)]
        return p, np.where(informed, best_label(p), np.int16(NONE))

    def _ranks_by(self, present: Array) -> bool:
        """Whether one label is all that is known, and the task ranks by it."""
        return len(present) == 1 and self.evidence.labels[present[0]] == self.options.rank

    def _chances(self, label: int) -> Array:
        if not (past := self.memory.past):
            return one_label.chances(self.views, self.graph, self.folds.seeds()[0], label)
        graph = remembered.joined(len(past.known), self.edges, past.links, weighted=False)
        seeds = remembered.past_seeds(self.folds, remembered.once_known(past)[0], self._pins(past))[0]
        chance = one_label.chances(self.views, graph, seeds, label)
        chance[past.known[: len(chance)].any(axis=1)] = 0.999
        return chance

    def _one_label(self, present: Array) -> Solution:
        """Known labels of one kind would only say that everything is of that kind."""
        p = np.full((self.evidence.nodes, self.labels), 1 / self.labels, np.float32)
        rank = self.options.rank
        if self._ranks_by(present):
            chance = self._chances(present[0])
            p[:] = ((1 - chance) / (self.labels - 1))[:, None]
            p[:, present[0]] = chance
            self.notes.append(f"only {rank!r} is known, so the probabilities give an order, and are not chances.")
        elif rank is not None:
            self.notes.append(f"no node here or nearby in memory is known as {rank!r}, so the order means nothing.")
        elif len(present) and (self.known == NONE).any():
            name = self.evidence.labels[present[0]]
            self.notes.append(
                f"only {name!r} is known, so no other node is labelled. To order them, pass --rank {name}."
            )
        fix_known(p, self.known)
        return self._solution(p, self.known.copy(), np.full(len(p), NONE, np.int16))

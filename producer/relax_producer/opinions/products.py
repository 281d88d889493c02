"""Turns one product's reviews into a task, and that task's result into rows."""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from relax_core.knowledge.snapshot import Snapshot, read
from relax_core.model.arrays import NONE
from relax_core.model.input.records import from_json
from relax_core.model.result import ResultArrays
from relax_core.model.task import TaskArrays
from relax_core.stores.base import Store
from relax_producer.opinions import clues, relations
from relax_producer.opinions.language import English
from relax_producer.opinions.reviews import LABELS, Given, Product
from relax_producer.opinions.targets import find_targets

COLUMNS = {
    **dict.fromkeys(("product", "target", "label", "correction"), pl.String),
    "confidence": pl.Float32,
    **dict.fromkeys(("mentions", "positive", "negative"), pl.Int64),
    "example": pl.String,
}


class _Row(NamedTuple):
    key: str
    given: Given
    figures: tuple[int, int, int, str | None]


class Analysis:
    """`task` is None if the reviews hold no target."""

    def __init__(
        self,
        product: Product,
        given: Sequence[Given],
        english: English,
        store: Store,
        header: dict[str, object],
        say: Callable[[str], None],
    ) -> None:
        self._product = product.name
        # Other reviews of the same product are another task, so they never replace these.
        task_id = f"{product.name}-{hashlib.sha256(repr(sorted(product.reviews)).encode()).hexdigest()[:8]}"
        rows = [(english.key(row.target), row) for row in given]
        # Corrections from an earlier run stand, unless the table lists that target again.
        kb = header.get("kb")
        earlier = read(store, kb, lambda snapshot: _corrections(snapshot, task_id)) if isinstance(kb, str) else {}
        settled = {key for key, row in rows if row.corrected or row.label}
        earlier = {key: label for key, label in earlier.items() if key not in settled}

        docs = list(english.parse(product.reviews))
        targets = find_targets(docs, english, [*dict(rows), *earlier])
        rows += [
            (key, Given(targets[key].spelling(), earlier.get(key), True)) for key in targets.keys() - dict(rows).keys()
        ]
        known: dict[str, str | None] = dict(earlier)
        for key, row in rows:
            if row.label and known.setdefault(key, row.label) != row.label:
                say(f"{product.name}: the spellings of {key!r} have different labels, so neither is remembered.")
                known[key] = None

        self._rows = []
        for key, row in rows:
            signs = targets[key].signs
            figures = len(signs), sum(s > 0 for s in signs), sum(s < 0 for s in signs), targets[key].example()
            self._rows.append(_Row(key, row, figures))
        priors = clues.priors(product.name, targets, english, sum(map(len, docs)))
        graph = {
            "nodes": [{"id": key, "prior": prior, "label": known.get(key)} for key, prior in priors.items()],
            "edges": relations.edges(targets),
        }
        about = {"id": task_id, "labels": list(LABELS), "relations": relations.RELATIONS}
        self.task: TaskArrays | None = from_json(graph | about | header) if targets else None

    def table(self, result: ResultArrays | None) -> pl.DataFrame:
        found = (
            {node: (label, confidence) for node, label, _, confidence, *_ in result.frame().iter_rows()}
            if result
            else {}
        )
        rows = [
            (
                self._product,
                given.target,
                given.label or found[key][0],
                given.label if given.corrected else None,
                found[key][1],
                *figures,
            )
            for key, given, figures in self._rows
        ]
        return pl.DataFrame(rows, COLUMNS, orient="row").sort("mentions", "target", descending=[True, False])


def _corrections(snapshot: Snapshot, task_id: str) -> dict[str, str]:
    if (record := snapshot.record_of(task_id)) is None:
        return {}
    found = snapshot.contribution(record)
    return {
        node: found.labels[label]
        for node, label in zip(found.ids, found.marks[:, 1].tolist(), strict=True)
        if label != NONE
    }

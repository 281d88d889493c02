"""Turns one product's reviews into a task, and that task's result into rows."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import polars as pl
from spacy.tokens import Span, Token

from relax_core.graph.sweep import Progress, unwatched
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.stored.snapshot import Snapshot, read
from relax_core.stores.base import Store
from relax_core.task.arrays import NONE
from relax_core.task.result import ResultArrays
from relax_core.task.task import TaskArrays
from relax_producer.opinions import clues, relations
from relax_producer.opinions.corrections import LABELS, Given
from relax_producer.opinions.figures import figures_of
from relax_producer.opinions.language import English
from relax_producer.opinions.reading.markup import plain_text
from relax_producer.opinions.reading.reviews import Product
from relax_producer.opinions.sentences import SENTENCES
from relax_producer.opinions.targets import distinct, find_targets

COLUMNS = {
    **dict.fromkeys(("product", "target", "label", "correction"), pl.String),
    "confidence": pl.Float32,
    **dict.fromkeys(("mentions", "positive", "negative"), pl.Int64),
    **dict.fromkeys(("example", "positive_example", "negative_example"), pl.String),
    **dict.fromkeys(SENTENCES, pl.String),
}


# For each mention, above 0 for praise and below for a complaint. It reports its progress.
Polarity = Callable[[Sequence[Span], Callable[[int, int], None]], list[float]]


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
        expect: Callable[[Token], None] | None = None,
        progress: Progress = unwatched,
    ) -> None:
        self._product = product.name
        # Other reviews of the same product are another task, so they never replace these.
        texts = sorted(" ".join(review.split()) for review in product.reviews)
        task_id = f"{product.name}-{hashlib.sha256(repr(texts).encode()).hexdigest()[:8]}"
        rows = [(english.key(row.target), row) for row in given]
        # Corrections from an earlier run stand, unless the table lists that target again.
        kb = header.get("kb")
        earlier = read(store, kb, partial(_given, task_id=task_id)) if isinstance(kb, str) else {}
        settled = {key for key, row in rows if row.corrected or row.label}
        earlier = {key: label for key, label in earlier.items() if key not in settled}

        docs = english.parse([text for review in product.reviews if (text := plain_text(review))], progress)
        targets, words = find_targets(docs, english, [*dict(rows), *earlier], expect)
        others = (distinct(targets) | earlier.keys()) - dict(rows).keys()
        rows += [(key, Given(targets[key].spelling(), earlier.get(key), True)) for key in others]
        known: dict[str, str | None] = dict(earlier)
        for key, row in rows:
            if row.label and known.setdefault(key, row.label) != row.label:
                say(f"{product.name}: the spellings of {key!r} have different labels, so neither is remembered.")
                known[key] = None

        self._rows, self._targets, self._opinion_words = rows, targets, english.opinion_words
        columns = clues.columns(product.name, targets, english, words)
        graph = {
            "nodes": [
                {"id": key, "prior": clues.prior(row), "label": known.get(key)} | {f"clue: {c}": row[c] for c in row}
                for key, row in columns.items()
            ],
            "edges": relations.edges(targets),
        }
        about = {"id": task_id, "labels": list(LABELS), "relations": relations.RELATIONS}
        about["options"] = {"verdicts": True}
        self.task: TaskArrays | None = from_json(graph | about | header) if targets else None

    def table(
        self, result: ResultArrays | None, polarity: Polarity, progress: Callable[[int, int], None]
    ) -> pl.DataFrame:
        found = {row[0]: row for row in result.frame().select("node", "label", "confidence").rows()} if result else {}
        scores = iter(polarity([each for target in self._targets.values() for each in target.mentions], progress))
        figures = {
            key: figures_of([(mention, next(scores)) for mention in target.mentions], self._opinion_words)
            for key, target in self._targets.items()
        }
        rows = [
            (
                self._product,
                given.target,
                given.label or found[key][1],
                given.label if given.corrected else None,
                found[key][2],
                *figures[key],
            )
            for key, given in self._rows
        ]
        return pl.DataFrame(rows, COLUMNS, orient="row").sort("mentions", "target", descending=[True, False])


def _given(snapshot: Snapshot, task_id: str) -> dict[str, str]:
    """The labels that an earlier run of this task was given."""
    if (record := snapshot.record_of(task_id)) is None:
        return {}
    found = snapshot.contribution(record)
    _, known, _ = found.marks.T.tolist()
    return {node: found.labels[k] for node, k in zip(found.ids, known, strict=True) if k != NONE}

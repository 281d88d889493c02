"""Short ways to write tasks, and an independent tally of what they should add up to."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np

from relax_core.ingest.attributes import from_json
from relax_core.knowledge.reading.counts import read_counts
from relax_core.knowledge.reading.inspect import summarise
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import LINK
from relax_core.knowledge.stored.snapshot import read
from relax_core.knowledge.table.reading import ranges
from relax_core.run import run
from relax_core.task import arrays
from relax_core.task.task import Edges

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"


def task(nodes="", edges="", *, priors=None, labels=("A", "B"), **keys):
    """task("a=A x", "a-x x-y:2") has a known node, an unknown one, and two edges."""
    listed = [dict(zip(("id", "label"), word.split("="), strict=False)) for word in nodes.split()]
    listed += [{"id": name, "prior": prior} for name, prior in (priors or {}).items()]
    joined = []
    for word in edges.split():
        ends, _, weight = word.partition(":")
        source, target = ends.split("-")
        joined.append({"source": source, "target": target} | ({"weight": float(weight)} if weight else {}))
    return {"nodes": listed, "edges": joined, **({"labels": list(labels)} if labels else {}), **keys}


def classic(*arguments, options=None, **keys):
    return task(*arguments, options={"method": "classic", **(options or {})}, **keys)


def write(*tasks, name="tasks.jsonl"):
    lines = (item if isinstance(item, str) else json.dumps(item) for item in tasks)
    Path(name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return name


def learn(store, data, **how):
    return run(from_json(data), store, **how).model()


def overlapping(number, *, pool=60, size=12, method="classic", **keys):
    """A seeded task over nodes that recur. Node k belongs to label k mod 3."""
    rng = random.Random(number)
    nodes = rng.sample(range(pool), size)
    pairs = [rng.sample(nodes, 2) for _ in range(8 * size)]
    alike = [pair for pair in pairs if pair[0] % 3 == pair[1] % 3 or rng.random() < 0.1][: 2 * size]
    return {
        "id": f"t{number}",
        "kb": "k",
        "labels": ["A", "B", "C"],
        "options": {"method": method},
        "nodes": [{"id": f"n{k}"} | ({"label": "ABC"[k % 3]} if rng.random() < 0.3 else {}) for k in nodes],
        "edges": [{"source": f"n{a}", "target": f"n{b}"} for a, b in alike],
    } | keys


def tally(solved):
    """The counts that (task, final labels) pairs add up to, worked out without the product."""
    counts = Counter()
    for data, final in solved:
        for node, label in final.items():
            counts[node, node, f"f{label}"] += label is not None
        for node in data["nodes"]:
            counts[node["id"], node["id"], f"k{node.get('label')}"] += "label" in node
        for a, b in {tuple(sorted((edge["source"], edge["target"]))) for edge in data["edges"]}:
            if a != b:
                counts[a, b, f"{final[a]}\x1f{final[b]}"] += None not in (final[a], final[b])
                counts.update([(a, b, "links"), (b, a, "links")])
    return +counts


def stored(store, nodes, kb="k", own=False):
    """Every count that the store holds among these nodes, in the form of `tally`."""
    names = sorted(nodes)
    ids, (source, target) = arrays.text_column(names), np.triu_indices(len(names), 1)
    keys, everyone = Keys.of(ids), Edges(source, target, None, None)

    def reader(snapshot):
        counts, labels = Counter(), tuple(snapshot.head.named_labels())
        found = read_counts(snapshot, ids, keys, labels, keys.key[:0], everyone)
        for kind, table in (("f", found.final), ("k", found.known), ("o", found.own))[: 2 + own]:
            counts.update({(names[i], names[i], kind + labels[y]): table[i, y] for i, y in np.argwhere(table)})
        for i, j, y, z, count in found.pairs.tolist():
            (i, y), (j, z) = sorted([(i, y), (j, z)])
            counts[names[i], names[j], f"{labels[y]}\x1f{labels[z]}"] += count
        named = dict(zip(keys.key.tolist(), names, strict=True))
        for _, node, other, _, link, count in snapshot.table.rows(ranges(LINK, np.sort(keys.key))).tolist():
            counts[named[node], named.get(other), "links"] += link * count
        return Counter({key: count for key, count in counts.items() if count})

    return read(store, kb, reader)


def listed(store):
    return [found.name for found in summarise(store)]


def with_fault(fault, number=0, **keys):
    """For faulty_worker.py. The fault lasts until there is a file called flag."""
    return overlapping(number, meta={"fault": fault, "until": str(Path("flag").resolve())}, **keys)


def random_task(rng, nodes, labels):
    def some(items):
        return [items[k] for k in rng.permutation(len(items))[: rng.integers(2, len(items) + 1)]]

    def row():
        return {label: float(rng.uniform(0.01, 0.7)) for label in some(labels)[1:]}

    nodes, labels = some(nodes), some(labels)
    sides = ("source_given_target", "target_given_source")
    relations = {name: {side: {z: row() for z in some(labels)} for side in sides} for name in "rs"}
    extras = [lambda: {}, lambda: {"prior": row()}, lambda: {"label": some(labels)[0], "prior": row()}]
    edges = [
        {"source": nodes[a], "target": nodes[b], "weight": float(rng.lognormal())}
        | [{}, {}, {"relation": "r"}, {"relation": "s"}][rng.integers(4)]
        for a, b in rng.integers(len(nodes), size=(rng.integers(3 * len(nodes)), 2))
    ]
    return {
        "kb": "k",
        "labels": labels,
        "relations": relations,
        "nodes": [{"id": name} | extras[rng.integers(3)]() for name in nodes],
        "edges": edges,
        "options": {"method": "classic", "max_iterations": 10, "tolerance": 0, "lambda": float(rng.uniform(0, 2))},
    }


def replayed(kb):
    """The pins that the log gives, once it is seen to give today's, and each verdict to follow the one before."""
    pins, last = {}, {}
    for verdict in reversed(kb.log()):
        assert (verdict.previous, verdict.replaces) == (pins.pop(verdict.id, None), last.get(verdict.id, 0))
        last[verdict.id] = verdict.number
        pins |= {verdict.id: verdict.label} if verdict.label else {}
    assert pins == dict(kb.labels().drop_nulls("pin").select("node", "pin").iter_rows())
    return pins

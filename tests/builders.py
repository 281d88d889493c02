"""Short ways to write tasks, and an independent tally of what they should add up to."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np

from relax_core.knowledge.contribution import slices
from relax_core.model import arrays
from relax_core.model.input.records import from_json
from relax_core.run import run

ROOT = Path(__file__).resolve().parent.parent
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
    names = arrays.text_column(sorted(nodes))

    def read(snapshot):
        counts = Counter()
        for _, part, rows in slices(names, np.column_stack(np.triu_indices(len(names)))):
            found = snapshot.look("", part, rows)
            for row, field, count in found.cells.tolist():
                a, b = (part[int(end)] for end in rows[row])
                if own or a != b or found.fields[field][0] in "fk":
                    counts[a, b, found.fields[field]] = count
        for row, other, count in zip(*snapshot.neighbours(names, np.full(len(names), 10**6)), strict=True):
            counts[names[int(row)], other, "links"] = count
        return counts

    return store.read(kb, read)

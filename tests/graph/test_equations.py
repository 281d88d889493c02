"""Holds the compiled kernel against the equations, written out plainly."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from builders import learn, overlapping, random_task
from relax_core.graph import threads
from relax_core.ingest.frames.cells import tidy
from relax_core.stores.sqlite import SqliteStore

NAMES = (
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00\x1f"), min_size=1, max_size=4)
    .map(tidy)
    .filter(bool)
)


def completed(given, labels):
    rest = max(1 - sum(given.values()), 0) / max(len(labels) - len(given), 1)
    row = np.array([given.get(label, rest) for label in labels])
    return row / row.sum()


def plain(data, past):
    """Ten sweeps. `past` holds (linked pairs, final labels) for each earlier task."""
    labels, strength = data["labels"], data["options"]["lambda"]
    step = strength / (len(past) + strength * len(past)) if past else 0
    p = {}
    for node in data["nodes"]:
        counts = np.array([sum(final.get(node["id"]) == y for _, final in past) for y in labels])
        row = completed(node.get("prior", {}), labels) + step * counts
        p[node["id"]] = completed({node["label"]: 1}, labels) if "label" in node else row / row.sum()

    heard = {name: [] for name in p}
    for edge in data["edges"]:
        ends = edge["source"], edge["target"]
        for (i, j), side in ((ends, "source_given_target"), (ends[::-1], "target_given_source")):
            rows = data["relations"][edge["relation"]][side] if "relation" in edge else {z: {z: 0.8} for z in labels}
            table = np.array([completed(rows.get(z, {}), labels) for z in labels]).T  # table[y, z]
            for pairs, final in past:
                if {i, j} in pairs and final[i] in labels and final[j] in labels:
                    table[labels.index(final[i]), labels.index(final[j])] += step
            if i != j:
                heard[i].append((j, edge["weight"], table / table.sum(axis=0)))

    for _ in range(10):
        support = {i: sum(w * t @ p[j] for j, w, t in heard[i]) / (sum(w for _, w, _ in heard[i]) or 1) for i in p}
        p = {i: p[i] * (1 + support[i]) / (p[i] * (1 + support[i])).sum() for i in p}
    return p


@given(
    st.lists(NAMES, min_size=2, max_size=10, unique=True),
    st.sampled_from([2, 3, 5, 9, 30]).flatmap(lambda n: st.lists(NAMES, min_size=n, max_size=n, unique=True)),
    st.integers(0, 2**32),
)
def test_the_kernel_matches_the_equations_over_a_stream(nodes, labels, seed):
    rng, store, past = np.random.default_rng(seed), SqliteStore(None), []
    for number in range(4):
        data = random_task(rng, nodes, labels) | {"id": number}
        result, expected = learn(store, data), plain(data, past)
        assert [node.id for node in result.nodes] == [node["id"] for node in data["nodes"]]
        for node in result.nodes:
            assert list(node.probabilities) == data["labels"]
            assert abs(sum(node.probabilities.values()) - 1) < 1e-5
            np.testing.assert_allclose(list(node.probabilities.values()), expected[node.id], atol=1e-4)
        past.append(([{edge["source"], edge["target"]} for edge in data["edges"]], result.labels))


@given(st.integers(0, 2**32), st.randoms())
def test_order_changes_neither_the_id_nor_any_figure(seed, random):
    data = random_task(np.random.default_rng(seed), list("abcdefgh"), list("ABCD")) | {"kb": None}
    shuffled = data | {key: random.sample(data[key], len(data[key])) for key in ("nodes", "edges", "labels")}
    one, other = (learn(SqliteStore(None), each) for each in (data, shuffled))
    assert one.id == other.id
    assert {node.id: node for node in one.nodes} == {node.id: node for node in other.nodes}


def test_the_thread_count_changes_nothing(monkeypatch):
    data = overlapping(1, pool=500, size=400, kb=None)
    alone = learn(SqliteStore(None), data)
    monkeypatch.setattr(threads, "WORTH_SHARING", 1)
    for count in (1, 3):
        monkeypatch.setattr(threads, "_count", count)
        assert learn(SqliteStore(None), data) == alone

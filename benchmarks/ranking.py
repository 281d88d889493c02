"""Ranking through time, with feedback, and from another graph's labels, each beside peers.

    python benchmarks/ranking.py forward RATINGS          Bitcoin OTC, as Parquet with source, target, rating and time
    python benchmarks/ranking.py feedback FOLDER LABEL    five rounds of a review queue
    python benchmarks/ranking.py transfer FIRST SECOND    the second set has no known label

real_sets.py gives the layout of a folder of tables.
"""

import argparse
import random
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sknetwork.ranking import PageRank

from peers import adjacency, encoded, with_neighbours
from relax_core.task.arrays import Array
from relax_producer import label_tasks, read_tasks

FIRST_MONTH, END, HORIZON = datetime(2012, 1, 1), datetime(2014, 7, 1), timedelta(90)
ROUNDS, CHECKED, FIRST_CASES, STARTS = 5, 40, 10, 2
TIME = pl.col("time")


def forward(ratings: Path) -> None:
    """An account is confirmed by its first rating of -10. A hit is confirmed within HORIZON of its month's end."""
    log = pl.read_parquet(ratings)
    cases = log.filter(rating=-10).group_by(id="target").agg(known_from=TIME.min(), label=pl.lit("fraud"))
    keywords = {"time_column": "time", "every": "month", "rank": "fraud", "kb": "k"}
    tasks = read_tasks(log.filter(TIME < END), nodes=cases.filter(pl.col("known_from") < END), **keywords)
    with tempfile.TemporaryDirectory() as scratch:
        ours = label_tasks(tasks, store=f"{scratch}/relax.db").select(
            "task", id=pl.col("node").cast(int), ours="p_fraud"
        )
    starts = pl.datetime_range(log["time"].dt.truncate("1mo").min(), END, "1mo", closed="left", eager=True)
    months = [_month(log, cases, *span) for span in zip(starts, starts.dt.offset_by("1mo"), strict=True)]
    figures, scored = [], []
    for month in (each for each in months if each["end"][0] > FIRST_MONTH):
        past = pl.concat(months).filter(pl.col("end") + HORIZON <= month["end"][0])
        inputs = pl.exclude("id", "task", "end", "hit")
        trees = _trees().fit(past.select(inputs).to_numpy(), past["hit"])
        boosting = trees.booster_.predict(month.select(inputs).to_numpy())
        scored.append(month := month.with_columns(boosting=boosting).join(ours, on=["task", "id"], how="left"))
        if month["hit"].any():
            names = ("PageRank", "activity", "boosting", "ours")
            figures.append({name: 100 * average_precision_score(month["hit"], month[name]) for name in names})
    for each in pl.DataFrame(figures):
        error = each.std() / len(each) ** 0.5
        print(f"{each.name}: average precision {each.mean():.1f} over {len(each)} months; standard error {error:.1f}")
    for least, most in ((0, 1), (0, 0.01), (0.01, 0.03), (0.03, 0.1), (0.1, 0.3), (0.3, 1)):
        if len(band := pl.concat(scored).filter(pl.col("ours").is_between(least, most, "right"))):
            given, confirmed = band["ours"].mean(), band["hit"].mean()
            print(f"{least:.0%} to {most:.0%}: {len(band):,} accounts; {given:.1%} expected, {confirmed:.1%} confirmed")


def _month(log: pl.DataFrame, cases: pl.DataFrame, start: datetime, end: datetime) -> pl.DataFrame:
    """The month's accounts that are not yet confirmed, with what was known of each at its end."""
    past, size = log.filter(end > TIME), 1 + max(log["source"].max(), log["target"].max())
    graph = adjacency(past["source"].to_numpy(), past["target"].to_numpy(), np.ones(len(past)), size)
    confirmed = np.isin(np.arange(size), cases.filter(pl.col("known_from") < end)["id"]).astype(float)
    rank = PageRank().fit_predict(graph, confirmed) if confirmed.any() else confirmed
    ends = past.unpivot(["source", "target"], index=["time", "rating"], variable_name="role", value_name="id")
    rating, is_new, is_rated = pl.col("rating"), start <= TIME, pl.col("role") == "target"
    accounts = ends.group_by("id").agg(
        activity=is_new.sum(),
        ratings=pl.len(),
        days=(end - TIME.min()).dt.total_days(),
        given=rating.filter(~is_rated).mean(),
        received=rating.filter(is_rated).mean(),
        received_lately=rating.filter(is_rated & is_new).mean(),
        worst=rating.filter(is_rated).min(),
    )
    accounts = accounts.filter(pl.col("activity") > 0).sort("id")
    accounts = accounts.filter(confirmed[accounts["id"]] == 0)
    return accounts.with_columns(
        PageRank=rank[accounts["id"]],
        confirmed_neighbours=(graph @ confirmed)[accounts["id"]],
        task=pl.lit(f"{start:%Y-%m}"),
        end=end,
        hit=pl.col("id").is_in(cases.filter(pl.col("known_from") < end + HORIZON)["id"].implode()),
    )


def feedback(folder: Path, label: str, columns: bool) -> None:
    """From a few confirmed nodes, the top of the ranking is checked and fed back. The figure is the number of hits."""
    truth = pl.read_parquet(folder / "truth.parquet", columns=["id", "label"])
    nodes = pl.read_parquet(folder / "nodes.parquet", columns=None if columns else ["id"]).sort("id")
    edges, ids = pl.read_parquet(folder / "edges.parquet"), nodes["id"]
    is_case = ids.is_in(truth.filter(label=label)["id"].implode()).to_numpy()
    graph = _graph(edges, ids)
    degree, inputs = np.maximum(graph.sum(axis=1).A1, 1), _inputs(graph, nodes)

    def ours(confirmed: Array, cleared: Array) -> Array:
        known = nodes.with_columns(label=pl.Series([None, "hit", "ok"]).gather(confirmed + 2 * cleared))
        order = label_tasks(read_tasks(edges, nodes=known, rank="hit"))["node"].cast(ids.dtype)
        score = np.zeros(len(ids))
        score[ids.search_sorted(order)] = np.arange(len(order), 0, -1)
        return score

    def forest(confirmed: Array, cleared: Array) -> Array:
        """Some random nodes stand in for the negatives that a queue does not give."""
        used = confirmed | cleared | (np.random.default_rng(0).random(len(ids)) < 500 / len(ids))
        trees = RandomForestClassifier(min_samples_leaf=3, class_weight="balanced", random_state=0)
        return trees.fit(inputs[used], confirmed[used]).predict_proba(inputs)[:, 1]

    def hits(score: Callable[[Array, Array], Array], start: int) -> int:
        checked = np.zeros(len(ids), bool)
        checked[random.Random(start).sample(np.flatnonzero(is_case).tolist(), FIRST_CASES)] = True
        for _ in range(ROUNDS):
            order = np.argsort(-score(checked & is_case, checked & ~is_case), kind="stable")
            checked[order[~checked[order]][:CHECKED]] = True
        return int((checked & is_case).sum()) - FIRST_CASES

    methods = {
        "PageRank": lambda confirmed, _: PageRank().fit_predict(graph, 1.0 * confirmed),
        "PageRank over degree": lambda confirmed, _: PageRank().fit_predict(graph, 1.0 * confirmed) / degree,
        "forest": forest,
        "--rank": ours,
    }
    found = (f"{name} {np.mean([hits(score, k) for k in range(STARTS)]):.1f}" for name, score in methods.items())
    print(f"{folder.name}, hits among {ROUNDS * CHECKED}:", "; ".join(found))


def transfer(first: Path, second: Path) -> None:
    """The figure is the average precision for the rarest label. The peer is LightGBM on the neighbours' means."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs, labels = [], []
        for folder in (first, second):
            edges, nodes, truth = (pl.read_parquet(folder / f"{name}.parquet") for name in ("edges", "nodes", "truth"))
            nodes = nodes.join(truth["id", "label"], on="id").sort("id")
            labels.append(nodes.drop_in_place("label"))
            inputs.append(_inputs(_graph(edges, nodes["id"]), nodes))
            # So that the two sets share no id.
            edges = edges.with_columns(pl.col("source", "target").cast(pl.String) + f" {folder.name}")
            nodes = nodes.with_columns(pl.col("id").cast(pl.String) + f" {folder.name}")
            given = nodes.with_columns(labels[0]) if folder == first else nodes
            ours = label_tasks(read_tasks(edges, nodes=given, kb="k"), store=f"{scratch}/relax.db")
    rare = labels[1].value_counts(sort=True)["label"][-1]
    scores = {
        "LightGBM": _trees().fit(inputs[0], labels[0] == rare).booster_.predict(inputs[1]),
        "auto": nodes.join(ours, left_on="id", right_on="node", maintain_order="left")[f"p_{rare}"],
        "chance": np.zeros(len(nodes)),
    }
    found = (f"{name} {100 * average_precision_score(labels[1] == rare, p):.1f}" for name, p in scores.items())
    print(f"{second.name}, after {first.name}:", "; ".join(found))


def _trees() -> LGBMClassifier:
    return LGBMClassifier(verbose=-1, n_jobs=1, learning_rate=0.03, num_leaves=8)


def _graph(edges: pl.DataFrame, sorted_ids: pl.Series) -> sp.csr_matrix:
    ends = (sorted_ids.search_sorted(edges[end]).to_numpy() for end in ("source", "target"))
    return adjacency(*ends, np.ones(len(edges)), len(sorted_ids))


def _inputs(graph: sp.csr_matrix, nodes: pl.DataFrame) -> Array:
    return with_neighbours(graph, encoded(nodes.with_columns(degree=np.log1p(graph.sum(axis=1).A1)))[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["forward", "feedback", "transfer"])
    parser.add_argument("path", type=Path)
    parser.add_argument("second", nargs="?", metavar="LABEL|SECOND")
    parser.add_argument("--no-columns", dest="columns", action="store_false", help="for feedback")
    given = parser.parse_args()
    if (given.second is None) != (given.part == "forward"):
        parser.error("forward takes one argument, and the others two")
    if given.part == "forward":
        forward(given.path)
    elif given.part == "feedback":
        feedback(given.path, given.second, given.columns)
    else:
        transfer(given.path, Path(given.second))

"""Rows as nodes, beside windows in polars and LightGBM (peer_rows.py), in one run.

    python benchmarks/rows.py speed FOLDER         learning, scoring the next day, and the room in the store
    python benchmarks/rows.py growth               ten million made-up rows against one million
    python benchmarks/rows.py accuracy FOLDER...   learn up to each set's cut, and score all later rows

A folder has rows.parquet, with id, time, the other columns, label, known_from and scored (whether the row counts in the
figure). Every other Parquet file in it is a related table. sets.toml, beside the folders, has a section for each:

    [card_payments]
    positive = "fraud"
    metric = "ap"   # or auroc
    cut = 2018-08-08
    links = ["card", "terminal"]
"""

import argparse
import runpy
import shutil
import sys
import tempfile
import tomllib
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from common import BIN, EXAMPLES
from speed import Cost, cost

PEER = Path(__file__).resolve().with_name("peer_rows.py")
METRICS = {"ap": average_precision_score, "auroc": roc_auc_score}
TIME = pl.col("time")
KEEPING = ["--kb", "rows", "--store", "../ours/relax.db", "-o", "out.parquet", "--quiet"]


class RealSet:
    """Writes what was known before the cut into learn/, and what came in the days after it into score/."""

    def __init__(self, folder: Path, days: int) -> None:
        self.about = tomllib.loads(folder.with_name("sets.toml").read_text())[folder.name]
        tables = {file.stem: pl.read_parquet(file) for file in sorted(folder.glob("*.parquet"))}
        self.rows, cut = tables.pop("rows"), datetime.fromisoformat(str(self.about["cut"]))
        self.counts = {}
        for step, span in {"learn": (datetime(1, 1, 1), cut), "score": (cut, cut + timedelta(days))}.items():
            shutil.rmtree(step, ignore_errors=True)
            Path(step, "tables").mkdir(parents=True)
            rows = self.rows.filter(TIME.is_between(*span, "left")).drop("label", "known_from", "scored")
            rows.write_parquet(f"{step}/rows.parquet")
            self.counts[step] = len(rows)
            labels = self.rows.filter(pl.col("known_from").is_between(*span, "left"))
            labels.select("id", "label", "known_from").write_parquet(f"{step}/labels.parquet")
            for name, table in tables.items():
                if "time" in table or step == "learn":
                    table = table.filter(TIME.is_between(*span, "left")) if "time" in table else table
                    table.write_parquet(f"{step}/tables/{name}.parquet")

    def run(self, who: str) -> list[Cost]:
        """Learns with nothing stored, and then scores."""
        shutil.rmtree(who, ignore_errors=True)
        Path(who).mkdir()
        found = []
        for step in ("learn", "score"):
            with chdir(step):
                found.append(cost(self._ours(step) if who == "ours" else self._peer(step)))
        return found

    def _ours(self, step: str) -> list:
        roles = ["--rows", "--time-column=time", *(f"--link={link}" for link in self.about["links"])]
        inputs = ["rows.parquet", "--nodes=labels.parquet", *(f"--table={file}" for file in Path("tables").iterdir())]
        return [BIN / "relax", *(["label", *roles] if step == "learn" else ["score"]), *inputs, *KEEPING]

    def _peer(self, step: str) -> list:
        return [sys.executable, PEER, step, self.about["positive"], *self.about["links"]]

    def figure(self) -> float:
        """Of the latest run."""
        scores = pl.read_parquet("score/out.parquet").select("node", score=f"p_{self.about['positive']}")
        found = self.rows.filter("scored").with_columns(node=pl.col("id").cast(pl.String)).join(scores, on="node")
        return 100 * METRICS[self.about["metric"]](found["label"] == self.about["positive"], found["score"])


def room(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def warm_up() -> None:
    """So that no timed run compiles a kernel, or is the first to read the libraries."""
    shop = EXAMPLES / "shop"
    Path("ours").mkdir(), Path("learn").mkdir()
    with chdir("learn"):
        cost(shop_command(shop / "payments.csv", shop / "cards.csv"))
        cost([BIN / "relax", "score", shop / "today.csv", *KEEPING])
        cost([sys.executable, "-c", "import lightgbm"])


def shop_command(payments: Path | str, cards: Path | str) -> list:
    roles = "--rows --link card --link terminal --time-column time --label-column chargeback --delay 7d"
    return [BIN / "relax", "label", payments, "--table", cards, *roles.split(), *KEEPING]


def speed(folder: Path, rounds: int) -> None:
    data = RealSet(folder, days=1)
    peer, ours = np.median([[data.run(who) for who in ("peer", "ours")] for _ in range(rounds)], axis=0)
    for (step, count), theirs, own in zip(data.counts.items(), peer, ours, strict=True):
        theirs, own = Cost(*theirs), Cost(*own)
        print(f"{folder.name}, {step} {count:,} rows: {own}; the peer {theirs}; {own.against(theirs)}")
    rows = sum(data.counts.values())
    print(f"{folder.name}, store: {room('ours') / rows:.0f} bytes a row; the peer's files {room('peer') / rows:.0f}")


def growth(most: int) -> None:
    """The cards and terminals grow with the rows."""
    shop, found = runpy.run_path(str(EXAMPLES / "make_shop.py"))["shop"], []
    for rows in (most // 10, most):
        shutil.rmtree("ours")
        Path("ours").mkdir()
        with chdir("learn"):
            tables = shop(days=100, payments_a_day=rows // 100, cards=rows // 100, terminals=rows // 100)
            for name, table in zip(("payments", "cards"), tables, strict=True):
                table.write_parquet(f"{name}.parquet")
            del tables, table
            found.append(cost(shop_command("payments.parquet", "cards.parquet")))
        print(f"learn {rows:,} made-up rows: {found[-1]}; {room('ours') / rows:.0f} bytes of store a row", flush=True)
    print(f"ten times the rows: {found[1].against(found[0])}")


def accuracy(folders: list[Path]) -> None:
    table = []
    for folder in folders:
        data, figures, seconds = RealSet(folder, days=100 * 365), [], []
        for who in ("ours", "peer"):
            seconds.append(sum(step.seconds for step in data.run(who)))
            figures.append(data.figure())
        table.append(figures)
        ours, peer = (f"{figure:.1f} in {taken:.1f} s" for figure, taken in zip(figures, seconds, strict=True))
        print(f"{folder.name}, {data.about['metric']}: {ours}; the peer {peer}", flush=True)
    print("mean: {:.1f}; the peer {:.1f}".format(*np.mean(table, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["speed", "growth", "accuracy"])
    parser.add_argument("folders", nargs="*", type=lambda name: Path(name).resolve(), metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=3, help="for speed, which gives the medians")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for growth: the larger size")
    args = parser.parse_args()
    if bool(args.folders) == (args.part == "growth"):
        parser.error("speed and accuracy need folders, and growth takes none")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        warm_up()
        if args.part == "growth":
            growth(args.rows)
        elif args.part == "accuracy":
            accuracy(args.folders)
        else:
            for each in args.folders:
                speed(each, args.rounds)

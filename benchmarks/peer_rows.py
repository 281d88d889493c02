"""What a careful user writes for a table of rows: windows in polars, and LightGBM.

    python peer_rows.py learn|score LABEL LINK[=KIND]...

It reads rows.parquet, labels.parquet and tables/*.parquet, and writes out.parquet. For each link and each table it
takes counts and means over 1, 7, 30 and 365 days, those of the labels that were known by then included. The model and
the tables are kept in ../peer, so that later rows are scored on the whole history.
"""

import sys
from datetime import timedelta
from pathlib import Path

import lightgbm
import polars as pl
import polars.selectors as cs

DAYS, KEPT = (1, 7, 30, 365), Path("../peer")
SETTINGS = {"objective": "binary", "learning_rate": 0.03, "min_data_in_leaf": 50, "lambda_l2": 5, "verbose": -1}
TREES = 300

command, positive, *given = sys.argv[1:]
links = {link.split("=")[0]: link.split("=")[-1] for link in given}


def windows(rows, link, events, key, name):
    """Each is the difference of two running totals."""
    events = events.filter(pl.col(key).is_in(rows[link].unique().implode()))
    events = events.select("time", cs.numeric().exclude("id", *links).cast(pl.Float64), entity=key).sort("time")
    numbers = [column for column in events.columns if column not in ("time", "entity")]
    gappy = [column for column in numbers if events[column].null_count()]
    totals = events.with_columns(*(pl.col(c).is_not_null().alias(f"{c} count") for c in gappy), count=pl.lit(1))
    totals = totals.with_columns(pl.exclude("time", "entity").fill_null(0).cum_sum().cast(pl.Float64).over("entity"))

    def before(days):
        asked = rows.select(pl.col("time") - timedelta(days), entity=link)
        found = asked.join_asof(totals, on="time", by="entity", allow_exact_matches=False, check_sortedness=False)
        return found.drop("time", "entity").fill_null(0)

    now = before(0)
    for days in DAYS:
        sums = now - before(days)
        means = (sums[c] / sums[f"{c} count" if c in gappy else "count"] for c in numbers)
        yield from (
            each.cast(pl.Float32).alias(f"{link} {name} {key} {each.name} {days}") for each in (sums["count"], *means)
        )


def features(rows, tables):
    """`rows` are in order of time."""
    labels = tables.pop("labels").join(tables["rows"].select("id", cs.by_name(links, require_all=False)), on="id")
    tables["labels"] = labels.select(
        cs.by_name(links, require_all=False), time="known_from", hit=(pl.col("label") == positive).cast(pl.Int8)
    )
    found = rows.with_columns(hour=pl.col("time").dt.hour(), weekday=pl.col("time").dt.weekday())
    for name, table in sorted(tables.items()):
        for link in (link for link in links if link in rows):
            for key in (key for key in links if key in table and links[key] == links[link]):
                if "time" in table:
                    found = found.with_columns(windows(rows, link, table, key, name))
                else:
                    found = found.join(table.unique(key), left_on=link, right_on=key, how="left", maintain_order="left")
    return found.select(cs.numeric().exclude("id", *links).cast(pl.Float32)).to_numpy()


new = {file.stem: pl.read_parquet(file) for file in map(Path, ("rows.parquet", "labels.parquet"))}
new |= {file.stem: pl.read_parquet(file) for file in Path().glob("tables/*.parquet")}
new = {name: table.cast({pl.Datetime: pl.Datetime("us")}) for name, table in new.items()}
rows = new["rows"].sort("time")
for name, table in new.items():
    (KEPT / name).mkdir(parents=True, exist_ok=True)
    table.write_parquet(KEPT / name / f"{command}.parquet")

if command == "learn":
    inputs = features(rows, dict(new))
    label = rows.join(new["labels"], on="id", how="left", maintain_order="left")["label"]
    known = label.is_not_null().to_numpy()
    model = lightgbm.train(
        SETTINGS, lightgbm.Dataset(inputs[known], (label.drop_nulls() == positive).to_numpy()), TREES
    )
    model.save_model(KEPT / "model.txt")
    rows, inputs = rows.filter(~known), inputs[~known]
else:
    inputs = features(rows, {folder.name: pl.read_parquet(folder) for folder in KEPT.iterdir() if folder.is_dir()})
    model = lightgbm.Booster(model_file=KEPT / "model.txt")
scores = model.predict(inputs) if len(rows) else []
pl.DataFrame({"node": rows["id"].cast(pl.String), f"p_{positive}": scores}).write_parquet("out.parquet")

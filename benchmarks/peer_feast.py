"""The peer of scoring.py that has a feature store: Feast's online look-up in Redis, and 300 LightGBM trees.

It only reads, so its counters do not move. It needs an environment of its own: pip install 'feast[redis]' lightgbm

python benchmarks/peer_feast.py REDIS_URL LISTENING_FILE_DESCRIPTOR FOLDER ENTITIES
"""

import sys
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from fastapi import FastAPI, Response
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.types import Float32

from peer_service import COUNTERS, Payments, answer, serve, trees

LINKS = ("card", "terminal")


def main(url: str, listener: str, folder: str, entities: str) -> None:
    config = RepoConfig(
        project="peer",
        provider="local",
        registry={"path": f"{folder}/registry.db", "cache_ttl_seconds": 0},  # It is never read again.
        online_store={"type": "redis", "connection_string": urlsplit(url).netloc},
        entity_key_serialization_version=3,
    )
    store, count, rng = FeatureStore(repo_path=folder, config=config), int(entities), np.random.default_rng(0)
    names = {link: [f"{link}_{k}" for k in range(COUNTERS)] for link in LINKS}
    for link in LINKS:
        table = pd.DataFrame(rng.lognormal(1, 2, (count, COUNTERS)), columns=names[link], dtype="float32")
        table = table.assign(**{link: 1 + np.arange(count)}, time=pd.Timestamp.now("UTC"))
        table.to_parquet(path := f"{folder}/{link}.parquet")
        entity = Entity(name=link, value_type=ValueType.INT64)
        schema = [Field(name=name, dtype=Float32) for name in names[link]]
        source = FileSource(path=path, timestamp_field="time")
        store.apply([entity, FeatureView(name=link, entities=[entity], schema=schema, source=source)])
        store.write_to_online_store(link, table)
    features = [f"{link}:{name}" for link in LINKS for name in names[link]]
    app, model = FastAPI(), trees(1 + len(features))

    @app.post("/row")
    async def row(body: Payments) -> Response:
        [paid] = body.rows
        found = store.get_online_features(features, [{"card": paid.card, "terminal": paid.terminal}]).to_dict()
        return answer(model, [paid.amount, *(float(found[name][0]) for link in LINKS for name in names[link])])

    serve(app, listener)


if __name__ == "__main__":
    main(*sys.argv[1:])

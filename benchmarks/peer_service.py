"""The peer of scoring.py: a hand-written service, with one Redis script for its counters, and 300 LightGBM trees.

It counts an id once, as the product does. It has no tokens, keeps no rows to learn from, and takes no labels.

python benchmarks/peer_service.py REDIS_URL LISTENING_FILE_DESCRIPTOR
"""

import socket
import sys
from datetime import datetime

import lightgbm
import numpy as np
import redis
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel

TREES, COUNTERS = 300, 6  # A count and a sum, for each of three half-lives.
# Reads and updates each entity's counters. KEYS has the event first, and ARGV its time and amount.
ROW = """
local is_new, now, amount, found = redis.call('SET', KEYS[1], 1, 'NX'), tonumber(ARGV[1]), tonumber(ARGV[2]), {}
for k = 2, #KEYS do
  local old, new = redis.call('HMGET', KEYS[k], 't', 1, 2, 3, 4, 5, 6), {'t', now}
  for c = 1, 6 do
    local days = ({1, 7, 30})[math.ceil(c / 2)]
    local value = (old[c + 1] or 0) * 0.5 ^ ((now - (old[1] or now)) / 86400 / days)
    found[#found + 1] = tostring(value)
    new[#new + 1], new[#new + 2] = c, value + (c % 2 == 1 and 1 or amount)
  end
  if is_new then redis.call('HSET', KEYS[k], unpack(new)) end
end
return table.concat(found, ' ')
"""
# Sums the neighbours' counters, and adds the node to them. KEYS has the node first, and ARGV its column.
NODE = """
local is_new, degrees, values = redis.call('HSETNX', KEYS[1], 'x', ARGV[1]) == 1, 0, 0
for k = 2, #KEYS do
  degrees = degrees + redis.call('HINCRBY', KEYS[k], 'degree', is_new and 1 or 0)
  values = values + (redis.call('HGET', KEYS[k], 'x') or 0)
end
return degrees .. ' ' .. values
"""


class Payment(BaseModel):
    id: int
    time: datetime
    card: int
    terminal: int
    amount: float


class Payments(BaseModel):
    rows: list[Payment]


class Node(BaseModel):
    id: int
    x: float


class Edge(BaseModel):
    source: int
    target: int


class Graph(BaseModel):
    nodes: list[Node]
    edges: list[Edge]


def trees(inputs: int) -> lightgbm.Booster:
    """Only their size matters here, so they are fitted on made-up inputs."""
    rng = np.random.default_rng(0)
    values = rng.lognormal(1, 2, (3000, inputs))
    labels = np.log(values).mean(axis=1) + rng.normal(size=len(values)) > 1.5
    options = {"objective": "binary", "verbose": -1, "num_threads": 1}
    return lightgbm.train(options, lightgbm.Dataset(values, labels), TREES)


def answer(model: lightgbm.Booster, inputs: list[float]) -> Response:
    return Response(b'{"p":%f}' % model.predict(np.array([inputs]), num_threads=1)[0], media_type="application/json")


def serve(app: FastAPI, listener: str) -> None:
    """With the parser, the event loop and the options of `relax serve`."""
    options = {"lifespan": "off", "access_log": False, "server_header": False, "timeout_keep_alive": 600}
    config = uvicorn.Config(app, http="httptools", loop="asyncio", ws="none", log_level="warning", **options)
    uvicorn.Server(config).run([socket.socket(fileno=int(listener))])


def main(url: str, listener: str) -> None:
    # For one request at a time, the blocking client in the event loop is the quickest way.
    app, store = FastAPI(), redis.Redis.from_url(url, single_connection_client=True)
    row_script, node_script = store.register_script(ROW), store.register_script(NODE)
    row_model, node_model = trees(1 + 2 * COUNTERS), trees(3)

    @app.post("/row")
    async def row(body: Payments) -> Response:
        [paid] = body.rows
        keys = [f"peer:row:{paid.id}", f"peer:card:{paid.card}", f"peer:terminal:{paid.terminal}"]
        counters = row_script(keys, [paid.time.timestamp(), paid.amount])
        return answer(row_model, [paid.amount, *map(float, counters.split())])

    @app.post("/node")
    async def node(body: Graph) -> Response:
        [new] = body.nodes
        keys = [f"peer:node:{name}" for name in (new.id, *(edge.target for edge in body.edges))]
        return answer(node_model, [new.x, *map(float, node_script(keys, [new.x]).split())])

    serve(app, listener)


if __name__ == "__main__":
    main(*sys.argv[1:])

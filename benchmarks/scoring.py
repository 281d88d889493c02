"""Scoring over HTTP, on made-up data and one Redis with `appendfsync always`.

python benchmarks/scoring.py [PART ...] [--size SHARE] [--feast PYTHON]

row, node   latency beside a hand-written service (peer_service.py), and beside Feast (peer_feast.py)
entities    latency with a million entities, beside a thousand
training    latency and failures while a worker trains a model, and it takes over
servers     processor time for a score with four servers, beside one
memory      the server's resident size over 100,000 scores
redis       Redis's processor time and bytes, for a score and for a remembered row
batch       10,000 rows and their labels one by one, against the batch, on both stores

Sides take turns. At full size a turn is long enough for the server to join in it. What is left is joined before the
next turn, so no side pays for another's work.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
import psutil

from common import DURABLE, HttpServer, RedisServer, Worker, until

# isort: split
import scoring_clients as made
from relax_core.joining import settle
from relax_core.opening import open_store
from relax_core.settings import Settings
from relax_producer import KnowledgeBase, label
from scoring_clients import Connection, Peer
from shops import Replay, as_json, day, learned, made_shop

T = TypeVar("T", HttpServer, Worker, Peer, RedisServer)
CARDS, TERMINALS, DAYS, TURNS, WARM = 800, 200, 60, 4, 100
_COSTS = ("used_cpu_sys", "used_cpu_user"), ("aof_current_size",), ("total_net_input_bytes", "total_net_output_bytes")


class Side(NamedTuple):
    connection: Connection
    bodies: Iterator[bytes]
    kb: str | None = None


class Bench:
    """Each part has an empty Redis, and processes of its own."""

    def __init__(self, stack: ExitStack, size: float, feast: str | None) -> None:
        self._stack, self._size, self.feast = stack, size, feast
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.redis = self.own(RedisServer(self.folder, *DURABLE))
        self.url = self.redis.url
        self._store = stack.enter_context(closing(open_store(Settings.load(store=self.url))))

    def own(self, process: T) -> T:
        self._stack.callback(process.stop)
        return process

    def sized(self, full: int, least: int = 1) -> int:
        return max(round(full * self._size), least)

    def server(self, workers: int = 1, store: str | None = None) -> HttpServer:
        return self.own(HttpServer(self.folder / f"{time.time_ns()}.log", workers=workers, store=store or self.url))

    def payments(self, a_day: int = 500) -> pl.DataFrame:
        return made_shop(0, DAYS, self.sized(a_day, 60), CARDS, TERMINALS)[0]

    def shop(self, *names: str) -> None:
        """Knowledge bases that have one model, and the same thousand entities."""
        learned(names[0], self.url, self.payments()).export(file := self.folder / "shop.zip")
        for name in names[1:]:
            KnowledgeBase.import_(file, name, self.url)

    def side(self, server: HttpServer, kb: str, bodies: Iterator[bytes] | None = None, query: str = "") -> Side:
        return Side(Connection(server.url, f"/api/kbs/{kb}/score{query}"), bodies or rows(), kb)

    def turn(self, side: Side, count: int) -> list[float]:
        times = [side.connection.timed(body) for body in list(islice(side.bodies, count))]
        self.join(side.kb)
        return times

    def join(self, kb: str | None) -> float:
        """What the server has not joined yet. Returns the processor time that this took here."""
        began = time.process_time()
        if kb:
            settle(self._store, kb)
        return time.process_time() - began

    def compare(self, sides: dict[str, Side], count: int) -> None:
        """The ratios are of the first side to each of the others."""
        for side in sides.values():
            self.turn(side, WARM)
        turns = [[self.turn(side, self.sized(count) // TURNS) for side in sides.values()] for _ in range(TURNS)]
        figures = [1000 * np.percentile(times, [50, 99]) for times in zip(*turns, strict=True)]
        for name, (median, tail) in zip(sides, figures, strict=True):
            ratios = "  ratios {:.2f} and {:.2f}".format(*figures[0] / (median, tail)) * (name != next(iter(sides)))
            say(f"{name:14} median {median:.3f} ms, 99th percentile {tail:.3f} ms{ratios}")


def say(line: str) -> None:
    print(f"  {line}", flush=True)


def rows(cards: int = CARDS, terminals: int = TERMINALS) -> Iterator[bytes]:
    return made.rows(day(DAYS + 1), cards, terminals)


def seconds_used(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children(recursive=True)))


def row(bench: Bench) -> None:
    peers = {"hand-written": bench.own(Peer(sys.executable, "peer_service.py", bench.url))}
    if bench.feast:
        peers["Feast"] = bench.own(Peer(bench.feast, "peer_feast.py", bench.url, bench.folder, CARDS))
    bench.shop("shop")
    others = {name: Side(Connection(peer.url, "/row"), rows()) for name, peer in peers.items()}
    ours = bench.side(server := bench.server(), "shop")
    bench.compare({"relax": ours} | others, 10_000)
    if bench.feast:  # It stores nothing, so this is the like comparison.
        only_reading = bench.side(server, "shop", ours.bodies, "?learn=false")
        bench.compare({"learn=false": only_reading, "Feast": others["Feast"]}, 4000)


def node(bench: Bench) -> None:
    peer, count = bench.own(Peer(sys.executable, "peer_service.py", bench.url)), bench.sized(10_000, 1000)
    label(made.graph(count) | {"kb": "graph"}, store=bench.url)
    ours = bench.side(bench.server(), "graph", made.nodes(count))
    bench.compare({"relax": ours, "hand-written": Side(Connection(peer.url, "/node"), made.nodes(count))}, 10_000)


def entities(bench: Bench) -> None:
    bench.shop("small", "large")
    ids = 1 + np.arange(count := bench.sized(500_000, CARDS))
    more = pl.DataFrame({"id": 10**7 + ids, "card": ids, "terminal": ids, "amount": 10.0 + ids % 90})
    KnowledgeBase("large", bench.url).score(more.with_columns(time=day(DAYS) + pl.duration(milliseconds=ids % 10**7)))
    large, small = bench.side(bench.server(), "large", rows(count, count)), bench.side(bench.server(), "small")
    bench.compare({f"{2 * count:,}": large, f"{CARDS + TERMINALS:,}": small}, 10_000)


def training(bench: Bench) -> None:
    """The first model has seen half of the shop. The other half, with its labels, then comes in one request."""
    worker, payments = bench.own(Worker(bench.folder / "worker.log", store=bench.url)), bench.payments()
    learned("shop", bench.url, payments.head(half := len(payments) // 2))
    side = bench.side(bench.server(), "shop")
    worker.ready()
    side.connection.post(json.dumps({"rows": as_json(payments.slice(half))}).encode())
    times, models, failures, began = [], [], 0, time.monotonic()
    while len(models) <= 2 * WARM or models[-2 * WARM] == models[0]:
        assert time.monotonic() < began + 120, "no model took over"
        body, sent = next(side.bodies), time.perf_counter()
        side.connection.send(body)
        status, answer = side.connection.receive()
        times.append(time.perf_counter() - sent)
        failures += status != 200
        models += [json.loads(answer)["model"]] if status == 200 else []
    median, tail, most = 1000 * np.percentile(times, [50, 99, 100])
    say(f"{len(times):,} scores in {time.monotonic() - began:.1f} s, by {len(set(models))} models; {failures} failed")
    say(f"median {median:.3f} ms, 99th percentile {tail:.3f} ms, longest {most:.0f} ms")


def servers(bench: Bench) -> None:
    """Each side has four requests in flight. The time is that of all its processes and Redis, joins included.

    Four servers with a knowledge base each show what it costs to share the cores, apart from sharing the knowledge.
    """
    bench.shop("1", "4", *"abcd")
    redis, count = psutil.Process(bench.redis.process.pid), bench.sized(10_000) // TURNS // 4
    started = {kb: bench.server(int(kb)) for kb in ("1", "4")}
    sides = {kb: [bench.side(server, kb, bodies) for bodies in [rows()] * 4] for kb, server in started.items()}
    started["apart"] = bench.server(4)
    sides["apart"] = [bench.side(started["apart"], kb) for kb in "abcd"]

    def turn(kb: str, rounds: int) -> float:
        both = psutil.Process(started[kb].process.pid), redis
        before = sum(map(seconds_used, both))
        for _ in range(rounds):
            for side in sides[kb]:
                side.connection.send(next(side.bodies))
            for side in sides[kb]:
                side.connection.answer()
        return (
            1000
            * (sum(map(bench.join, {side.kb for side in sides[kb]})) + sum(map(seconds_used, both)) - before)
            / (4 * rounds)
        )

    one, four, apart = np.mean([[turn(kb, rounds) for kb in sides] for rounds in [WARM] + [count] * TURNS][1:], axis=0)
    say(f"one server {one:.3f} ms a score, four servers {four:.3f} ms  ratio {four / one:.2f}")
    say(f"four servers with a knowledge base each {apart:.3f} ms  ratio of sharing one {four / apart:.2f}")


def memory(bench: Bench) -> None:
    bench.shop("shop")
    side, count = bench.side(server := bench.server(), "shop"), bench.sized(10_000)
    sizes, began = [], time.monotonic()
    for _ in range(10):
        for body in islice(side.bodies, count):
            side.connection.post(body)
        sizes.append(f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:.0f}")
    say(f"MB after each {count:,} scores: {', '.join(sizes)}; {10 * count / (time.monotonic() - began):,.0f} a second")


def redis(bench: Bench) -> None:
    bench.shop("shop")
    server, count, bodies, client = bench.server(), bench.sized(10_000), rows(), bench.redis.client
    client.config_set("auto-aof-rewrite-percentage", 0)
    until(lambda: not client.info()["aof_rewrite_in_progress"])

    def memory_used(of_entities: bool = False) -> int:
        """Entities' states are counted apart, since they grow with the entities, and shrink at each merge."""
        keys = [key for key in client.scan_iter() if (b"entities-" in key) == of_entities]
        return sum(client.memory_usage(key, samples=0) or 0 for key in keys)

    for name, query in {"remembered": "", "learn=false": "?learn=false"}.items():
        bench.turn(side := bench.side(server, "shop", bodies, query), WARM)
        held, before = memory_used(), client.info()
        bench.turn(side, count)
        after, kept = client.info(), (memory_used() - held) / count
        used, logged, sent = (sum(after[key] - before[key] for key in keys) / count for keys in _COSTS)
        say(
            f"{name:12} {1e6 * used:.0f} µs of processor time; bytes: {kept:.0f} of memory once joined, "
            f"{logged:.0f} in the append-only file, {sent:.0f} over the network"
        )
    say(f"{'an entity':12} {memory_used(of_entities=True) / (CARDS + TERMINALS):.0f} bytes of memory")


def batch(bench: Bench) -> None:
    payments = bench.payments(400)
    for name, store in {"SQLite": str(bench.folder / "relax.db"), "Redis": bench.url}.items():
        replay = Replay("shop", store, payments, bench.sized(10_000))
        post = bench.side(bench.server(store=store), "shop").connection.post
        gap = replay.largest_gap(lambda body, post=post: json.loads(post(json.dumps(body).encode())))
        say(f"{name:7} {len(replay.rows):,} rows and {len(replay.labels):,} labels: the largest gap is {gap:.1e}")


PARTS = {part.__name__: part for part in (row, node, entities, training, servers, memory, redis, batch)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--size", type=float, default=1, metavar="SHARE", help="of the full size, such as 0.05")
    parser.add_argument("--feast", metavar="PYTHON", help="of an environment that has feast[redis] and lightgbm")
    given = parser.parse_args()
    for name in set(given.parts) - PARTS.keys():
        parser.error(f"there is no part {name!r}")
    for name in given.parts or PARTS:
        print(name, flush=True)
        began = time.monotonic()
        with ExitStack() as stack:
            PARTS[name](Bench(stack, given.size, given.feast))
        say(f"(this part took {time.monotonic() - began:.0f} s)")


if __name__ == "__main__":
    main()

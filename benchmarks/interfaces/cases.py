"""Every case, as a user would type it. inputs.py makes the files.

A case that names one of KNOWLEDGE finds it in its store. `{run}` is a new number in each run, and `{model}` is the name
of the model of `people`. On the queue, the job `first` has made `people`, and no worker serves the queue `idle`.
"""

import json
from typing import NamedTuple


class Case(NamedTuple):
    text: str
    before: str = ""  # of the same kind, and not timed
    on_queue: bool = False  # with Redis and a worker, and not SQLite
    peer: tuple[tuple[str, str], ...] = ()  # folders and steps of peer_rows.py, of which the last is timed


def _cases(*cases: str | Case, on_queue: bool = False) -> list[Case]:
    return [(Case(case) if isinstance(case, str) else case)._replace(on_queue=on_queue) for case in cases]


_BARE = "edges.csv --nodes known.csv"
_GRAPH = f"{_BARE} --nodes columns.csv"
_LOG = "log.csv --nodes cases.csv --time-column time --every day --rank fraud"
_ROWS = "past/rows.parquet --nodes past/labels.parquet --table past/tables/cards.parquet"
_ROWS += " --rows --link card --link terminal --time-column time"
_TODAY = "today/rows.parquet --nodes today/labels.parquet"
KNOWLEDGE = {
    "people": [f"relax label {_GRAPH} --kb people --id first"],
    "daily": [f"relax label {_LOG} --kb daily"],
    "shop": [
        f"relax label {_ROWS} --kb shop",
        "relax score recent/rows.parquet --nodes recent/labels.parquet --kb shop",
    ],
}
FIRST_JOB = f"relax submit {_GRAPH} --kb people --id first --wait"
_NODE = {"edges": [{"source": "new", "target": "user7"}], "id": "late {run}"}
_ROW = {"rows": [{"id": "new {run}", "time": "2026-05-02T12:00Z", "card": 7, "terminal": 5, "amount": 80}]}
_PIN = "relax kb pin people --file pins.csv"
_WAITING = f"relax submit {_BARE} --queue idle --id job{{run}}"

COMMANDS = _cases(
    "relax --help",
    *(f"relax label {_BARE} -o out.{kind}" for kind in ("csv", "jsonl", "parquet", "xlsx")),
    f"relax label {_BARE} --method classic -o out.csv",
    "relax label edges.parquet --nodes known.csv -o out.csv",
    *(
        f"relax label graph.{kind} --nodes numbered.csv -o out.csv"
        for kind in ("graphml", "gexf", "gml", "net", "edgelist", "json", "mtx", "xlsx")
    ),
    f"relax label {_GRAPH} --kb new -o out.csv",
    f"relax label {_LOG} --kb new -o out.csv",
    f"relax label {_LOG} --kb daily -o out.csv",
    Case(f"relax label {_ROWS} --kb new -o out.parquet", peer=(("past", "learn"),)),
    Case(f"relax score {_TODAY} --kb shop -o out.parquet", peer=(("past", "learn"), ("today", "score"))),
    f"relax score {_TODAY} --kb shop --reasons -o out.parquet",
    "relax score late_edges.csv --nodes late_columns.csv --kb people -o out.csv",
    f"relax explain {_BARE} user7",
    "relax explain user7 --kb people",
    "relax explain 10100 --kb shop",
    *(
        f"relax {command} {given}"
        for command in ("evaluate", "report")
        for given in (_GRAPH, f"{_LOG} --kb new", _ROWS)
    ),
    "relax opinions reviews.csv -o out.csv",
    "relax serve",
    "relax-worker --warm-up",
    Case("relax kb backup copy.db", "relax kb show people"),
    Case("relax kb list", "relax kb show people"),
    *(
        f"relax kb {command.format(kb=kb, node=node)}"
        for kb, node in {"people": "user7", "daily": "7", "shop": "10100"}.items()
        for command in (
            *("show {kb}", "get {kb} {node}", "get {kb} {node} --reasons", "labels {kb} -o out.csv"),
            *("latest {kb} -o out.csv", "models {kb}", "quality {kb}", "check {kb}"),
            *("export {kb} out.zip", "erase {kb} {node}", "drop {kb}"),
        )
    ),
    *(Case(f"relax kb import {kb}.zip --as copy", f"relax kb export {kb} {kb}.zip") for kb in KNOWLEDGE),
    "relax kb train people",
    "relax kb train shop",
    "relax kb use-model people {model}",
    "relax kb pin people user7 label0",
    _PIN,
    Case("relax kb log people", _PIN),
    "relax kb forget people first",
    "relax kb forget daily --before 2026-03-05",
    "relax kb forget shop --before 2026-03-10",
    "relax kb keep daily --tasks 5",
) + _cases(
    "relax-worker",
    "relax-worker --check",
    _WAITING,
    f"relax submit {_BARE} --id job{{run}} --wait -o out.csv",
    "relax status",
    "relax result first --kb people -o out.csv",
    "relax watch --after 0 --timeout 0",
    Case("relax cancel job{run}", _WAITING),
    Case("relax retry job{run}", f"{_WAITING}\nrelax cancel job{{run}}"),
    on_queue=True,
)

# caller.py defines the names. Where a call gives an iterator or a coroutine, that is run to its end.
_TASKS = "tasks = list(read_tasks('edges.csv', nodes='known.csv'))"
_FRAMES = "edges, known = pl.read_csv('edges.csv'), pl.read_csv('known.csv')"
_DICT = f"{_FRAMES}; task = {{'nodes': known.to_dicts(), 'edges': edges.to_dicts()}}"
_SUBMITTED = f"{_TASKS}; ticket = client.submit(tasks[0].changed(id='job{{run}}'))"
_OF_BOTH_CLIENTS = [
    Case("client.submit(task)", f"{_TASKS}; task = tasks[0].changed(id='job{{run}}')"),
    *_cases(*(f"client.{method}(Ticket('first', 'people'))" for method in ("result", "arrays", "status"))),
    Case("client.cancel(ticket)", _SUBMITTED),
    Case("client.retry(ticket)", f"{_SUBMITTED}; client.cancel(ticket)"),
    *_cases("client.overview()", "client.jobs('ended')", "client.watch('0', timeout=0)", "client.close()"),
    *_cases(f"client.score('people', {_NODE})", "client.label_again('people')", "client.train('people')"),
]
CALLS = _cases(
    "read_tasks('edges.csv', nodes=['known.csv', 'columns.csv'])",
    Case("label(task)", _DICT),
    Case("label_tasks(tasks)", _TASKS),
    Case("label_graph(edges, known)", _FRAMES),
    Case("label_graph(frame, known)", f"{_FRAMES}; frame = pd.DataFrame(edges.to_dict(as_series=False))"),
    Case("label_graph(network, known)", f"{_FRAMES}; network = nx.Graph(edges.rows())"),
    Case("Graph(edges, known)", _FRAMES),
    Case("explain(tasks, 'user7')", _TASKS),
    Case("evaluate(tasks)", _TASKS),
    Case("write_report(tasks)", _TASKS),
    "label_opinions('reviews.csv', lexicon='vader')",
    *(
        f"{kb}.{call.format(node=node)}"
        for kb, node in {"people": "'user7'", "daily": "7", "shop": "10100"}.items()
        for call in (
            *("get({node})", "node({node})", "links({node})", "search('77')"),
            *("census()", "queue()", "labels()", "latest()", "quality()"),
        )
    ),
    *(
        f"people.{call}"
        for call in (
            *("show()", "seen('user7')", "to_judge('user7')", "hand_out('ana')", "explain('user7')", "models()"),
            *("use_model('{model}')", "label_again()", "train()", "pin({'user7': 'label0'})", "log()"),
            *("decide('user7', 'label0')", "erase('user7')", "check()", "export('out.zip')", "drop()", "close()"),
            *(f"score({_NODE})", "list()", "backup('copy.db')"),
        )
    ),
    Case("people.unpin('user7')", "people.pin({'user7': 'label0'})"),
    Case("people.import_('out.zip', 'copy')", "people.export('out.zip')"),
    "daily.forget('2026-03-03')",
    "daily.keep(tasks=5)",
    f"shop.score({_ROW})",
    "shop.score('today/rows.parquet')",
) + _cases(
    *_OF_BOTH_CLIENTS,
    *(case._replace(text=f"async_{case.text}") for case in _OF_BOTH_CLIENTS),
    *("client.poll(Ticket('first', 'people'))", "client.find('first')", "client.failed()", "client.retry_failed()"),
    *("client.train_if_due('people')", "client.follower('0')", "client.outage_seconds(1)"),
    Case(
        "graph.frame(result)",
        f"{_FRAMES}; graph = Graph(edges, known); result = client.arrays(Ticket('first', 'people'))",
    ),
    on_queue=True,
)

# After the address comes a JSON body, or the files of a form.
_FORM = "edges=@edges.csv nodes=@known.csv"
_PINNED = 'PUT /api/kbs/people/pins/user7 {"label": "label0"}'
_POSTED = f"POST /api/jobs?id=job{{run}} {_FORM}"
ROUTES = _cases(
    *(
        f"GET {prefix}/kbs/{kb}{path.format(node=node)}"
        for kb, node in {"people": "user7", "daily": "7", "shop": "10100"}.items()
        for prefix in ("", "/api")
        for path in ("", "/nodes/{node}", "/links/{node}", "/search?q=77", "/queue", "/quality")
    ),
    *(f"GET /api/kbs/people/{path}?format={kind}" for path in ("labels", "latest") for kind in ("json", "csv", "xlsx")),
    "GET /api/kbs/people/models",
    'PUT /api/kbs/people/held-model {"model": "{model}"}',
    "DELETE /api/kbs/people/held-model",
    "POST /api/kbs/people/queue/next",
    _PINNED,
    Case("DELETE /api/kbs/people/pins/user7", _PINNED),
    'POST /api/kbs/people/verdicts {"id": "user8", "label": "label0"}',
    *("GET /kbs/people/verdicts", "GET /api/kbs/people/verdicts"),
    *("POST /api/kbs/people/label-again?wait=3600", "POST /api/kbs/people/train?wait=3600"),
    f"POST /api/kbs/people/score {json.dumps(_NODE)}",
    *(f"POST /api/kbs/shop/score{query} {json.dumps(_ROW)}" for query in ("", "?reasons=true")),
    f"POST /api/jobs?id=job{{run}}&wait=3600 {_FORM}",
    *(f"GET {path}" for path in ("/", "/api", "/api/", "/api/openapi.json", "/static/style.css")),
    *(f"GET /api/{path}" for path in ("kbs", "health", "metrics")),
) + _cases(
    _POSTED,
    *("GET /jobs", "GET /api/jobs", "GET /api/job-list?stage=ended", "GET /api/events?after=0&timeout=0"),
    *("GET /api/jobs/first?kb=people", "GET /api/jobs/first/result?kb=people", "POST /api/retry-failed"),
    Case("POST /api/jobs/job{run}/cancel", _POSTED),
    Case("POST /api/jobs/job{run}/retry", f"{_POSTED}\nPOST /api/jobs/job{{run}}/cancel"),
    on_queue=True,
)

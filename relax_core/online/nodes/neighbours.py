"""What the head and the journal have of a small task's nodes: their states, known labels and pins.

A node's log has an item for each entry that gave it a state or a known label.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from relax_core.errors import Damaged
from relax_core.graph.states import PackedStates
from relax_core.knowledge.models import states
from relax_core.knowledge.models.choosing import with_stateless
from relax_core.knowledge.reading import known, status
from relax_core.knowledge.stored import rows
from relax_core.knowledge.stored.head import ListedModel
from relax_core.knowledge.stored.keys import Keys
from relax_core.knowledge.stored.rows import KEPT, KNOWN, PIN, RETIRED, STATE
from relax_core.knowledge.stored.snapshot import Snapshot
from relax_core.knowledge.table.pages import KIND
from relax_core.knowledge.table.reading import of_kind, ranges
from relax_core.labels import NOW
from relax_core.learn.inputs.memory import Memory
from relax_core.learn.inputs.model import Model, Start
from relax_core.online.nodes.own_logs import OwnLogs
from relax_core.online.scorer import Scorer
from relax_core.stores.journal import Write, items_of
from relax_core.task.arrays import Array
from relax_core.task.task import TaskArrays

# An item starts with the code of a known label, or 0; and the name of the model whose state follows, if one does.
_START = struct.Struct("<h8s")
_MOST_PAGES = 4096


class Found(NamedTuple):
    memory: Memory
    logs: list[bytes]  # the key of each node's
    own: Write  # to the log of the task's id
    after: int | None  # If the logs were not read, they hold only while this is the journal's last entry


class Neighbours:
    """Under one version of the head."""

    def __init__(
        self,
        snapshot: Snapshot,
        listed: ListedModel,
        model: Model,
        labels: tuple[str, ...],
        earlier: "Neighbours | None",
    ) -> None:
        """`labels` are those to choose among."""
        self._snapshot, self._listed, self._model, self._labels, head = snapshot, listed, model, labels, snapshot.head
        self._name, self._entry_bytes = listed.name.encode(), states.entry_type(listed.width).itemsize
        self._positions = snapshot.positions(labels).astype(np.int16)
        self._kinds = [*[PIN] * bool(head.pins), *[KEPT] * bool(head.kept), KNOWN]
        same = earlier and earlier._listed.states == listed.states
        self._pages: dict[int, bytes] = earlier._pages if earlier and same else {}  # of the states from training

    def read(self, scorer: Scorer, task: TaskArrays, keys: Keys, own_logs: OwnLogs | None) -> Found | None:
        """None if the knowledge base has anything on the task itself. With `own_logs`, the logs may be guessed."""
        snapshot, listed, key = self._snapshot, self._listed, keys.key
        names = key.view("V8").tolist()
        numbers = states.page_of(key, listed.pages).tolist() if listed.states else []
        pages = list(map(self._pages.get, numbers))
        lacking = [node for node, page in enumerate(pages) if page is None]
        own = b"task " + task.id.encode()
        guessed = own_logs.guess([own, *names], snapshot.head.joined) if own_logs and not lacking else None
        # Once there is no room for more pages, only the states themselves are fetched.
        length = 0 if len(self._pages) < _MOST_PAGES else self._entry_bytes
        sought = [(names[node], [(listed.states, numbers[node])], length) for node in lacking]
        logs = guessed or scorer.read([own, *names], sought)
        for node, page in zip(lacking, logs.pages, strict=True):
            pages[node] = page
            if page and not length:
                self._pages[numbers[node]] = page

        of_states, ordered = rows.state_keys(key, listed.name), np.sort(key)
        bounds = [status.bounds_of(task), *(ranges(kind, ordered) for kind in self._kinds)]
        bounds.append(ranges(STATE, np.sort(of_states)))
        found = snapshot.table.rows(np.concatenate(bounds), rows.state_pieces(listed.width))
        if (len(found) and found[0, KIND] <= RETIRED) or items_of(logs.logs[0], snapshot.head.joined):
            return None

        had = dict(self._fitted(names, pages)) | dict(self._joined(of_kind(found, STATE), of_states))
        codes: dict[int, int] = {}  # for each node that has a log
        for node, log in enumerate(logs.logs[1:]):
            for _, item in items_of(log, snapshot.head.joined) if log else ():
                code, model = _START.unpack_from(item)
                codes[node] = code or codes.get(node, 0)
                if len(item) > _START.size and model == self._name:
                    had[node] = item[_START.size :]
        start = with_stateless(snapshot, task, key, Start(listed.name, self._model, self._packed(had)))
        if start.stateless is not None and (stateless := list(codes.keys() - had.keys())):
            start.stateless[stateless] = task.only_in_edges()[stateless]
        labels = {node: code for node, code in codes.items() if code}
        tasks = snapshot.head.tasks + max(logs.last - snapshot.head.joined, 0)
        memory = self._memory(task, keys, found, labels, start, tasks)
        return Found(memory, names, Write(own, b"", None if guessed else logs.logs[0]), logs.last if guessed else None)

    def writes(self, found: Found, task: TaskArrays, new: PackedStates | None) -> list[Write]:
        given = dict(zip(new.node.tolist(), new.values, strict=True)) if new else {}
        codes = self._snapshot.codes(task.labels)[task.known].tolist() if task.labels else []
        labelled, writes = {node: code for node, code in enumerate(codes) if code}, [found.own]
        for node in given.keys() | labelled.keys():
            state = given[node].tobytes() if node in given else b""
            writes.append(Write(found.logs[node], _START.pack(labelled.get(node, 0), self._name) + state))
        return writes

    def _fitted(self, names: Sequence[bytes], pages: Sequence[bytes | None]) -> Iterator[tuple[int, bytes]]:
        size = self._entry_bytes
        for node, page in enumerate(pages):
            assert page is not None
            at = page.find(name := names[node])
            while at > 0 and at % size:
                at = page.find(name, at + 1)
            if at >= 0:
                yield node, page[at + len(name) : at + size]

    def _joined(self, found: Array, keys: Array) -> Iterator[tuple[int, bytes]]:
        if len(found):
            node = keys.tolist().index
            for key, values in zip(*rows.states(found, self._listed.width), strict=True):
                yield node(int(key)), values.tobytes()

    def _packed(self, had: dict[int, bytes]) -> PackedStates:
        values = np.frombuffer(bytearray().join(had.values()), np.uint16)
        if len(values) != len(had) * self._listed.width:
            raise Damaged.record(self._listed.states)
        return PackedStates(np.array(list(had), np.intp), values.reshape(len(had), self._listed.width))

    def _memory(
        self, task: TaskArrays, keys: Keys, found: Array, logged: dict[int, int], start: Start, tasks: int
    ) -> Memory:
        snapshot = self._snapshot
        if logged:  # They came after all that the head has.
            found = np.concatenate([rows.made(KNOWN, keys.key[list(logged)], -NOW, 0, list(logged.values())), found])
            found = found[np.argsort(found[:, KIND], kind="stable")]
        labels = known.known_in(found, keys.key, keys.key.argsort(), self._positions)
        if task.labels and snapshot.head.pins:
            given = known.Given.of(task, keys, None, self._labels, NOW)
            labels = known.with_given(labels, keys.key, given, 0, len(keys.key))
        lost = np.count_nonzero(labels.lost)
        return Memory(self._labels, tasks, labels.pin, once_known=labels.label, lost_pins=int(lost), start=start)

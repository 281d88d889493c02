"""A scored task of a graph, as an entry of the journal."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from relax_core.graph.states import PackedStates
from relax_core.knowledge.stored import inputs
from relax_core.knowledge.stored.contribution import Contribution
from relax_core.knowledge.stored.head import Head
from relax_core.knowledge.stored.keys import Keys
from relax_core.learn.inputs.evidence import Evidence
from relax_core.learn.inputs.solution import Solution
from relax_core.task import codec
from relax_core.task.arrays import Array
from relax_core.task.result import ResultArrays
from relax_core.task.storable import replaced
from relax_core.task.task import Edges, TaskArrays


class Entry(NamedTuple):
    """Only what is in hand once it is answered. Its contribution is made later, when nobody waits."""

    made: int  # a stamp
    erased_at: int  # These two are of the head that it was scored under
    pinned_at: int
    new_labels: int
    kept: bytes  # its input and result, as they are to be kept
    arrays: Mapping[str, Array]

    @classmethod
    def of(
        cls,
        head: Head,
        task: TaskArrays,
        result: ResultArrays,
        solution: Solution,
        evidence: Evidence,
        only_named: Array,
        new_labels: int,
    ) -> Self:
        assert solution.states
        arrays = task.edges.columns() | {"known": evidence.known, "only named": only_named, "own": solution.own}
        arrays |= solution.states._asdict() | ({"tabled": evidence.task.tabled()} if task.relations else {})
        return cls(head.next_stamp(), head.erased_at, head.pinned_at, new_labels, inputs.to_bytes(task, result), arrays)

    def solved(self, kb: str) -> tuple[TaskArrays, ResultArrays]:
        return inputs.from_bytes(self.kept, Edges.of(dict(self.arrays)), kb)

    def contribution(self, task: TaskArrays, result: ResultArrays, stamp: int) -> Contribution:
        arrays, model = self.arrays, result.summary.model or ""
        states = PackedStates(arrays["node"], arrays["values"])
        solution = Solution(result.probabilities, result.label, arrays["own"], model=model, states=states)
        found = Contribution.of_solved(task, result.labels, arrays["known"], Keys.of(task.ids), solution, stamp)
        found = replaced(found, tabled=arrays.get("tabled", found.tabled))  # The model may have given tables.
        return found.only_naming(arrays["only named"]).with_first_answer(result)

    def to_bytes(self) -> bytes:
        parts: dict[str, Any] = {"kept": self.kept, **self.arrays}
        return codec.pack({"numbers": self[:4]}, parts)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        header, arrays = codec.unpack(data)
        made, erased_at, pinned_at, new_labels = header["numbers"]
        return cls(made, erased_at, pinned_at, new_labels, arrays.pop("kept").tobytes(), arrays)

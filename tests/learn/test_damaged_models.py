"""A model may come from an import, and the kernels that run it check no index."""

import dataclasses
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from builders import learn
from graphs import Planted
from relax_core.errors import Damaged
from relax_core.features.edge_types import EdgeTypeEncoder
from relax_core.features.ranks import Ranks
from relax_core.ingest.attributes import from_json
from relax_core.knowledge.models.storage import ModelRecord
from relax_core.learn import arrivals, solving
from relax_core.run import remember
from relax_core.stores.sqlite import SqliteStore
from relax_core.task import codec, storable
from relax_producer import InputError, KnowledgeBase, label
from streams import Stream, words


@pytest.fixture(scope="module")
def late():
    """A small task, and its memory with a model that has most kinds of part."""
    planted, store = Planted(np.roll(np.eye(3), 1, axis=1) + 0.1, nodes=300, share=0.7), SqliteStore(None)
    columns = {"about": words(planted), "size": planted.numbers(1, 1)[:, 0]}
    stream = Stream(planted, columns, planted.edges(4) + planted.edges(2, relation="rival"), late=2)
    learn(store, stream.large())
    return remember(from_json(stream.small(*stream.late)), store)


def answers(task, memory, **changes):
    memory = dataclasses.replace(memory, start=memory.start._replace(**changes))
    return solving.solve(task, memory)[1].probabilities


def test_a_model_with_any_array_cut_short_is_refused_or_can_answer(late):
    task, memory = late
    arrivals.check(memory.start.model)
    (header, arrays), refused = codec.unpack(storable.to_bytes(memory.start.model)), 0
    for name, array in arrays.items():
        try:
            arrivals.check(model := storable.from_bytes(codec.pack(header, arrays | {name: array[:-1]})))
        except Damaged:
            refused += 1
        else:
            states = memory.start.states
            states = states._replace(values=states.values[:, : len(model.layout.stored)])
            assert np.isfinite(answers(task, memory, model=model, states=states)).all()
    assert refused > len(arrays) / 2


def test_tables_of_a_narrower_type_are_converted_before_the_kernel_reads_them(late):
    task, memory = late
    model, found = memory.start.model, []
    shares, tables = model.predictors["learned_tables.spread"]
    for type in (np.uint8, np.float32):
        predictors = model.predictors | {"learned_tables.spread": (shares, (tables > 0).astype(type))}
        found.append(answers(task, memory, model=dataclasses.replace(model, predictors=predictors)))
    np.testing.assert_array_equal(*found)


def test_states_that_are_no_numbers_are_refused_before_they_spread(late):
    task, memory = late
    states = memory.start.states
    with pytest.raises(Damaged), np.errstate(all="ignore"):
        answers(task, memory, states=states._replace(values=np.full_like(states.values, 0x7FC0)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Ranks(("a", "b", "c"), np.array([0, 3 << 61, -(3 << 61), 2]), np.zeros(2), np.zeros(2)),
        lambda: Ranks(("a",), np.arange(2), np.zeros(1), np.zeros(1)),
        lambda: EdgeTypeEncoder((), True, None, np.arange(-40_000, 3)),
    ],
    ids=["knots whose distances overflow", "a lone knot", "types that overflow"],
)
def test_numbers_that_would_end_the_process_are_refused(make):
    with pytest.raises(ValueError):
        make()


def test_an_import_refuses_a_model_whose_parts_do_not_fit():
    label(Stream(Planted(np.eye(3) + 0.08)).large())
    KnowledgeBase("k").export("k.zip")
    with zipfile.ZipFile("k.zip") as good, zipfile.ZipFile("bad.zip", "w") as bad:
        record = ModelRecord.from_bytes(good.read("models/0"))
        record = dataclasses.replace(record, model=dataclasses.replace(record.model, bias=np.zeros(2)))
        for name in good.namelist():
            bad.writestr(name, record.to_bytes() if name == "models/0" else good.read(name))
    with pytest.raises(InputError, match="a model"):
        KnowledgeBase.import_("bad.zip", "copy")


def test_threads_may_share_a_model_since_answering_leaves_it_as_it_was(late):
    task, memory = late
    before = storable.to_bytes(memory.start.model)
    with ThreadPoolExecutor(4) as pool:
        found = {each.tobytes() for each in pool.map(lambda _: answers(task, memory), range(12))}
    assert (len(found), storable.to_bytes(memory.start.model)) == (1, before)

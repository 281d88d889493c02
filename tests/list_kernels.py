"""Writes relax_core/compiled/ahead.json. Run it after changing which kernels a task calls, or their arguments."""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import numba

from relax_core.compiled import Kernel, _LightKernel, ahead
from relax_producer import label, read_tasks

EXAMPLES = Path(__file__).parents[1] / "examples"


def graphs():
    tables = [EXAMPLES / "week_owners.csv", EXAMPLES / "week_services.csv"]
    yield from read_tasks(EXAMPLES / "services.jsonl")
    yield from read_tasks(EXAMPLES / "week.csv", nodes=tables, task_column="day", kb="graphs")


def rows():
    roles = {"link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback", "delay": "7d"}
    return read_tasks(EXAMPLES / "shop/payments.csv", rows=True, kb="rows", **roles)


def spelt(value):
    kind = numba.typeof(value)
    if isinstance(value, tuple):
        return [f"{type(value).__module__}:{type(value).__name__}", *map(spelt, value)]
    if isinstance(kind, numba.types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " readonly" * (not kind.mutable)
    return str(kind)


def called(tasks):
    """A line of JSON for each kernel and signature."""
    lines = {}

    def noted(kernel, *arguments, **keywords):
        lines[json.dumps([kernel.name, *map(spelt, [*arguments, *keywords.values()])])] = None
        return kernel.load()(*arguments, **keywords)

    with (
        patch.object(Kernel, "__call__", noted),
        patch.object(_LightKernel, "__call__", noted),
        tempfile.TemporaryDirectory() as folder,
    ):
        for task in tasks():
            label(task, store=Path(folder, "relax.db"))
    return ",\n".join(lines)


if __name__ == "__main__":
    kinds = ",\n".join(f'"{tasks.__name__}": [\n{called(tasks)}\n]' for tasks in (graphs, rows))
    ahead.LIST.write_text(f"{{\n{kinds}\n}}\n")

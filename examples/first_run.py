"""Labels the example graphs into relax.db, and says what to try next."""

import gc
import os
import sys
from pathlib import Path

from relax_core.compiled import ahead

HERE = Path(__file__).parent
STORE = "relax.db"


def main() -> None:
    from relax_producer import KnowledgeBase, label, read_tasks

    print("Which team owns each service? Three owners are known, and each day brings a graph of calls.\n", flush=True)
    *_, last = tasks = list(read_tasks(HERE / "services.jsonl"))
    *_, result = (label(task, store=STORE) for task in tasks)
    alone = label(last.changed(kb=None)).labels
    for team in sorted(set(result.labels.values()) - {None}, key=str):
        mine = sorted(node for node, owner in result.labels.items() if owner == team)
        print(f"  {team:9}", ", ".join(node + "*" * (alone[node] is None) for node in mine))
    print(f"\n  * {last.id.title()}'s graph alone gives no answer. These come from what the earlier days taught.\n")

    tables = [HERE / "week_owners.csv", HERE / "week_services.csv"]
    for day in read_tasks(HERE / "week.csv", nodes=tables, task_column="day", kb="week"):
        label(day, store=STORE)
    relax = os.path.relpath(Path(sys.executable).with_name("relax"))
    print(f"A week of calls among {KnowledgeBase('week', STORE).census().nodes} services is labelled too. Next:\n")
    print(f"  {relax} serve    then open http://127.0.0.1:8000, to see why, and to correct it")
    print(f"  {relax} label edges.csv --nodes labels.csv -o out.csv    on your own tables")


if __name__ == "__main__":
    # The first run compiles the solver, which is quicker on two cores and with fewer garbage collections.
    ahead.start()
    gc.set_threshold(100_000)
    main()

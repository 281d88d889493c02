"""All that we assume of Celery's messages (protocol 2, over Kombu's Redis lists).

Scripts push them, so that a job and its message are written together, and producers need not load Celery.
A message names no job. It only wakes a worker for a queue, and the ledger then picks the job.
"""

import json

RUN, PROBE = "relax.run", "relax.probe"


def message(task: str, argument: str, key: str, number: str) -> str:
    """For the list `key`. None of these may need escaping in JSON."""
    whole = {
        "body": json.dumps([[argument], {}, {}]),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": {"lang": "py", "task": task, "id": number},
        "properties": {"delivery_tag": number, "delivery_info": {"exchange": "", "routing_key": key}},
    }
    return json.dumps(whole, separators=(",", ":"))


def lua() -> str:
    """The same as a Lua function, and the tasks' names."""
    form = message("%s", "%s", "%s", "%s")
    return (
        f"local RUN, PROBE = '{RUN}', '{PROBE}'\n"
        "local function message(task, argument, key, number)\n"
        f"  return string.format([==[{form}]==], argument, task, number, number, key)\n"
        "end"
    )

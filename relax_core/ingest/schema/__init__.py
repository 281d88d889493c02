"""How the task that trained a model was read, and the reading of later tasks in the same way."""

from relax_core.ingest.schema.task_schema import Schema, settled

__all__ = ["Schema", "settled"]

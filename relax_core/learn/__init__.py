"""Labels a task from arrays: it fits a model or uses a stored one. There is no I/O here."""

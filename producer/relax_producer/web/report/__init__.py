"""One self-contained HTML page about a task or a stream."""

"""The ids of nodes and tasks."""

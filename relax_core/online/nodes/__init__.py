"""Late nodes of a graph, scored through the journal."""

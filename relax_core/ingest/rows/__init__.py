"""Tables whose rows are the nodes, with their links, related tables and labels."""

"""What the views are fitted for: a label for each node, or an order of the nodes."""

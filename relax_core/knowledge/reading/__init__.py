"""What a knowledge base says of a task or a node."""

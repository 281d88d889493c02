"""What a process that runs jobs does with each, and between them."""

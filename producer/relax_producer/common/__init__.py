"""What the readers and the clients share."""

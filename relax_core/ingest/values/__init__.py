"""What the columns hold, and which of them are evidence."""

"""What this process is doing, and the line that shows it on a terminal."""

"""Reading tasks from files, and writing results to them."""

"""Opens files and streams, and turns their bytes into text."""

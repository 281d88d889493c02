"""Where bytes are kept, and how a new version of them is swapped in. A store knows nothing of labels."""

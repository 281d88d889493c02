"""Work that follows a change: compaction and the window."""

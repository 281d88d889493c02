"""Reviews in, entities and aspects out. Text ends here: what leaves is an ordinary task."""

"""What was known of the entities of a row just before it, from a few numbers that are kept for each entity."""

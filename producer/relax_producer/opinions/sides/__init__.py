"""Whether a mention is praise, a complaint or neither."""

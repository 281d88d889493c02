"""`auto`: several relaxations, blended by weights that are checked on hidden known labels."""

"""What the parse of a sentence tells: its clauses, its mentions, and what is said of each."""

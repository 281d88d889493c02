"""Turns columns and the graph's shape into numbers that a learner can take."""

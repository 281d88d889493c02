"""Turns columns and the graph's shape into numbers that a learner can take.

An encoder has `fit`, and then `transform` on any rows, even one. What it fitted is arrays, which a model stores.
"""

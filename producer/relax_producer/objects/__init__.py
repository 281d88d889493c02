"""Graphs in Python's own types: NetworkX, SciPy, NumPy, pandas and polars."""

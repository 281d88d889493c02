"""Compiled loops over a graph, and the threads that run them."""

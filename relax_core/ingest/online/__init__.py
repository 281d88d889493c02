"""Reads a request to score: a few rows, for which frames and arrays would cost more than they save."""

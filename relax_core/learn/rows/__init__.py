"""Learns from timed rows, and answers for later ones."""

"""Timed rows, one request at a time."""

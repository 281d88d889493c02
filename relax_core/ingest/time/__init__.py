"""Dates, durations and periods, and which rows and labels each task has."""

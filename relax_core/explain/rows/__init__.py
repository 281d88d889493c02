"""Reasons for timed rows: the model chooses them, and the rows themselves give their figures."""

"""Scoring one event at a time. What is remembered goes to the journal, and joins the contributions later."""

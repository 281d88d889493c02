"""Measures the methods on a user's own tasks."""

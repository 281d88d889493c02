"""Reads tables in every format."""

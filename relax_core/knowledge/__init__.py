"""The rules about knowledge, written once for every store."""

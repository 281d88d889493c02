"""The typed rows and records of a knowledge base; a snapshot to read them, and a draft to change them."""

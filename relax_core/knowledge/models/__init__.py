"""Stored models and their nodes' states. The head lists the models, and `Head.answering` says which are in use."""

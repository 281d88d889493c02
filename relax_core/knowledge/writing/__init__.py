"""Every change that a task or a user makes to a knowledge base."""

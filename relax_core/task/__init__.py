"""Tasks and results: their forms for users, their arrays, their codec and their limits."""

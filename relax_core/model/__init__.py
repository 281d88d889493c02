"""Tasks and results: their forms for users, their arrays, and the one normaliser between the two."""

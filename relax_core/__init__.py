"""Tasks, results, the solver, knowledge bases and job records."""

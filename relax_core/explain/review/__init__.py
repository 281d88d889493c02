"""What people need to check a result: which nodes to look at, and the reasons for each. Nothing here solves."""

"""What the solver is given, and what it gives back."""

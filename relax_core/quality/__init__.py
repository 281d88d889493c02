"""How remembered scores turned out, and how the input has changed."""

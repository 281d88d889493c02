"""From files of reviews to their plain text."""

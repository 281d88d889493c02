"""What every reader hands over, and the rules for headers, cells and names that all later steps share."""

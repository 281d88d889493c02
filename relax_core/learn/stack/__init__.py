"""What views are made from, and how they are blended and calibrated."""

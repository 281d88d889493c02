"""Learners, and the classifiers that they fit. Those are plain arrays, so they outlive the version that fitted them."""

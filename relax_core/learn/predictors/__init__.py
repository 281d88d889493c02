"""Fitted classifiers as plain arrays. They need no scikit-learn, so they outlive the version that fitted them."""

"""The one normaliser. Every source becomes frames of nodes and edges, and `normalise` applies every rule."""

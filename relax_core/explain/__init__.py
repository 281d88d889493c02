"""Why a node has its label."""

"""Relaxation labelling on arrays. Nothing here reads or writes anything."""

"""The Python API. Import it from `relax_producer`."""

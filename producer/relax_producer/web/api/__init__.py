"""The routes under /api. Each is a call or two of the Python API."""

"""The job queue: one ledger protocol with its Redis and SQLite versions, and the runner of a claimed job."""

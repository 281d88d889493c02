"""The ledger of jobs in Redis: the truth that Celery messages only point to."""

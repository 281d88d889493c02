"""The ledger of jobs. In Redis it is the truth that Celery messages only point to."""

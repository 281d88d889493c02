"""The Celery worker, with the leases and recovery that Celery lacks."""

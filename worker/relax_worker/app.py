"""The Celery app. Its messages only wake a worker: the ledger decides whether a job runs."""

import ssl
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu import Exchange, Queue
from redis.connection import parse_url

from relax_core.jobs.ledger import CELERY_TASK
from relax_core.settings import Settings
from relax_core.stores.keys import Keys
from relax_core.stores.server import TIMEOUT
from relax_worker.runner import Runner


def make_app(settings: Settings, queues: list[str], runner: Runner) -> Any:
    app = configured(settings, queues)

    def run(name: str) -> None:
        runner.run(name)

    app.task(name=CELERY_TASK, shared=False)(run)
    return app


def configured(settings: Settings, queues: list[str]) -> Any:
    names = [Keys(settings.prefix)("messages", queue=queue) for queue in queues]
    app = Celery("relax", set_as_current=True)
    app.conf.update(
        broker_url=urlsplit(settings.store)._replace(scheme="redis", query="").geturl(),
        broker_use_ssl=_tls(settings.store),
        broker_transport_options={
            # Leases do this job. Kombu's version also writes to Redis, which fails when that is full.
            "ack_emulation": False,
            "priority_steps": [0],
            "socket_timeout": 3 * TIMEOUT,
            "socket_connect_timeout": TIMEOUT,
            "socket_keepalive": True,
        },
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        # Declaring a queue is a write too, and the ledger pushes straight to the list.
        task_queues=[Queue(name, Exchange(""), routing_key=name, no_declare=True) for name in names],
        task_default_queue=names[0],
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        # Together: a worker takes a message only when one of its processes is free.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        worker_proc_alive_timeout=60,
    )
    return app


def _tls(url: str) -> dict[str, Any] | bool:
    """The URL's TLS options. Left to itself, Kombu would not check the server's certificate."""
    if not url.startswith("rediss://"):
        return False
    given = {name: value for name, value in parse_url(url).items() if name.startswith("ssl_")}  # type: ignore[no-untyped-call]
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True} | given

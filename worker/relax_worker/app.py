"""The Celery app. Its messages only wake a worker: the ledger decides which job runs."""

import logging
from collections.abc import Callable
from typing import Any

import redis
from celery import Celery
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu import Exchange, Queue

from relax_core.settings import Settings
from relax_core.stores.address import Address
from relax_core.stores.faults import translated
from relax_core.stores.keys import KeyNames

log = logging.getLogger("relax")


def configured(settings: Settings, queues: list[str]) -> Any:
    names = [KeyNames(settings.prefix)("messages", queue=queue) for queue in queues]
    broker = Address.parse(settings.store).for_celery()
    # Leases do the work of acknowledgements. Kombu's version also writes to Redis, which fails when that is full.
    broker["broker_transport_options"] |= {"ack_emulation": False, "priority_steps": [0]}
    app = Celery("relax", set_as_current=True, include=["relax_worker.pool"])
    app.conf.update(
        **broker,
        relax=settings,  # A pool process that is spawned has only these settings to go by.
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
    if settings.spawn:
        app.conf.worker_pool_start_method = "spawn"
    return app


def consumer(address: Address, is_stalled: Callable[[], bool]) -> type:
    """Celery's own waits up to 30 s between tries, and waits for ever on a server that has stopped answering."""

    class Reconnecting(Consumer):  # type: ignore[misc]
        def ensure_connected(self, connection: Any) -> Any:
            said = set()

            def failed(error: Exception, pause: float) -> None:
                if (cause := translated(error, address).message.cause) not in said:
                    said.add(cause)
                    log.warning("Cannot connect: %s", cause)

            pauses = {"interval_start": 0.2, "interval_step": 0.4, "interval_max": 1}
            return connection.ensure_connection(failed, None, callback=maybe_shutdown, **pauses)

        def register_with_event_loop(self, hub: Any) -> None:
            super().register_with_event_loop(hub)
            if timer := getattr(self, "_watch", None):
                timer.cancel()
            self._watch = hub.call_repeatedly(0.5, self._look)

        def _look(self) -> None:
            self.pool.maintain_pool()  # Celery may take five seconds to replace a process that was killed.
            if is_stalled():
                raise redis.ConnectionError("no message has come through")

    return Reconnecting

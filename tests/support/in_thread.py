"""A worker in a thread of the test's own process."""

import threading
from contextlib import ExitStack, contextmanager

from relax_producer import Client
from relax_worker.process import PoolProcess


@contextmanager
def with_a_worker(settings):
    """A client, whose jobs a thread runs."""
    stop, runner = threading.Event(), PoolProcess(settings)

    def work():
        while not stop.wait(0.005):
            runner.run(settings.queue)

    with ExitStack() as stack:
        (thread := threading.Thread(target=work)).start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield stack.enter_context(Client())

"""A store whose process is killed at a chosen write: that one may or may not arrive, and nothing after it does."""

WRITES = ("lease", "renew", "release", "stage", "swap", "collect", "drop")


class Killed(BaseException):
    pass


class Dying:
    def __init__(self, store, steps):
        """Each write is two steps: before it, and after."""
        self._store, self._steps, self._leases = store, steps, []

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            self._step(name)
            if name == "lease":
                self._leases.append(arguments)
            found = getattr(self._store, name)(*arguments, **keywords)
            self._step(name)
            return found

        return call

    def _step(self, name):
        if name != "renew":
            self._steps -= name in WRITES
            if self._steps < 0:
                raise Killed

    def lapse(self):
        """What time would do to its leases."""
        for kb, token in self._leases:
            self._store.release(kb, token)


def killed(store, steps, work):
    """Whether work(store) was killed before its end."""
    dying = Dying(store, steps)
    try:
        work(dying)
    except Killed:
        dying.lapse()
        return True
    return False

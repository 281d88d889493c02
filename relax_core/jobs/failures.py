"""What an error in an attempt means for its job."""

import json
import logging
from typing import NamedTuple

from relax_core import resources
from relax_core.errors import InputError, RelaxError
from relax_core.jobs.job import Action, Claim

_log = logging.getLogger("relax")


class Failure(NamedTuple):
    action: Action
    reason: str
    fix: str = ""

    @classmethod
    def of(cls, claim: Claim, error: Exception) -> "Failure":
        if isinstance(error, InputError):
            cause, fix, values = error.message
            return cls("refuse", cause, json.dumps([fix, values]))
        if isinstance(error, MemoryError):
            size = f", of which its worker has {resources.memory() / 1e9:.1f} GB"
            return cls("stop", "it ran out of memory" + size * (resources.memory() != resources.UNKNOWN))
        if isinstance(error, RelaxError):
            return cls("fail", str(error))
        _log.error("job=%s raised an error", claim.name, exc_info=error)
        return cls("fail", f"{type(error).__name__}: {error}")

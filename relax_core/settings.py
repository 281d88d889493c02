"""Settings, read from RELAX_* environment variables."""

import os
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from relax_core.errors import InputError

_CENTURY = 100 * 365 * 24 * 3600
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,64}$")]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    store: str = Field("relax.db", min_length=1, repr=False)
    prefix: Word = "relax"
    queue: Word = "default"
    threads: int | None = Field(None, ge=1)
    backlog: int = Field(10_000, ge=1, le=10**9)
    lease_seconds: float = Field(12, ge=1, le=86_400)
    keep_seconds: int = Field(7 * 24 * 3600, ge=1, le=_CENTURY)
    time_limit_seconds: float = Field(6 * 3600, gt=0, le=_CENTURY)
    auto_train: bool = True  # queue a training job when enough labels have come
    no_eviction: bool = False  # these two are the operator's word, where Redis does not say
    append_only: bool = False
    allow_data_loss: bool = False  # write to a Redis that a crash would empty
    spawn: bool = False  # start pool processes afresh, as on macOS
    token: str | None = Field(None, repr=False)  # these five are for `relax serve`
    read_token: str | None = Field(None, repr=False)
    tokens: str | None = Field(None, repr=False)  # NAME:ROLE:SECRET, with commas between
    max_body: int = Field(2**27, ge=1, le=2**30)
    idle_seconds: float = Field(60, gt=0, le=86_400)  # how long a client may be silent

    @classmethod
    def load(cls, **given: Any) -> Self:
        """The environment's settings, with those given (and not None) in their place."""
        environment = tuple((name, os.environ[name]) for name in os.environ if name.upper().startswith("RELAX_"))
        return cls._loaded(environment, **{name: value for name, value in given.items() if value is not None})

    @classmethod
    @lru_cache(8, typed=True)
    def _loaded(cls, environment: tuple[tuple[str, str], ...], **given: Any) -> Self:
        """Cached, since every small task asks. An empty variable counts as unset."""
        found = {name.lower().removeprefix("relax_"): value for name, value in environment if value}
        try:
            return cls.model_validate({name: found[name] for name in found if name in cls.model_fields} | given)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            raise InputError(f"the setting {name} (RELAX_{name.upper()}): {fault['msg']}.") from None

    @property
    def on_redis(self) -> bool:
        return self.store.startswith(("redis://", "rediss://", "redis+sentinel://", "rediss+sentinel://"))

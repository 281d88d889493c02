"""What the stack needs of any context, whether its nodes are those of a graph or the rows of a table."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from relax_core.features.encoders import Encoders
from relax_core.graph.propagation import Monitor
from relax_core.learn.stack.blend import Blend
from relax_core.learn.stack.scores import Scores
from relax_core.task.storable import replaced


@dataclass(frozen=True)
class BaseContext:
    monitor: Monitor
    encoders: Encoders
    _: KW_ONLY
    earlier: Mapping[str, Scores] = field(default_factory=dict)  # by the view's id
    given_blend: Blend | None = None  # of those, if it is not to be fitted on the hidden labels

    def after(self, scores: Mapping[str, Scores], given_blend: Blend | None = None) -> Self:
        if not (scores or given_blend):
            return self
        return self.changed(earlier={**self.earlier, **scores}, given_blend=given_blend)

    def only(self, ids: Iterable[str]) -> Self:
        return self.changed(earlier={id: self.earlier[id] for id in ids}, given_blend=None)

    def changed(self, **fields: Any) -> Self:
        return replaced(self, **fields)

    @property
    def blend(self) -> Blend:
        """Of the views so far."""
        raise NotImplementedError

"""Finds how an input is laid out, by asking its knowledge base; and what answers it."""

from collections.abc import Callable

from relax_core.errors import InputError
from relax_core.ingest.frames.frame import GraphFrames, RowFrames
from relax_core.ingest.frames.layout import Layout
from relax_core.stores.base import Store
from relax_core.task.result import ResultArrays
from relax_core.task.schema import Header


def runner(reasons: bool) -> Callable[..., ResultArrays]:
    """`run`, with or without reasons. The solver is slow to load, and the explainer adds to that."""
    if reasons:
        from relax_core.explain.scoring import run_with_reasons

        return run_with_reasons
    from relax_core.run import run

    return run


class TrainedLayouts:
    """For one input. Each knowledge base is asked once, since a stream may have many tasks."""

    def __init__(self, store: Store | None, layout: Layout) -> None:
        self._store, self._layout, self._found = store, layout, dict[str, Layout]()

    def for_frames(self, frames: GraphFrames | RowFrames, header: Header) -> Layout:
        """For rows that are to be learned it is asked each time, since an earlier task may have brought columns."""
        lacks_links = isinstance(frames, RowFrames) and not (self._layout.link or frames.roles.get("link"))
        if header.options.score:
            header.check()  # With no knowledge base, the columns would be blamed first.
        if header.options.score and lacks_links and not (self._store or self._layout.schema):
            raise InputError(
                "rows to score are read as their model's were. Give read_tasks the store=, or use KnowledgeBase.score."
            )
        layout = self.of(header, needed=lacks_links)
        if header.options.score or layout.schema or not (isinstance(frames, RowFrames) and header.kb and self._store):
            return layout
        from relax_core.score import layout_to_learn

        return layout_to_learn(self._store, header.kb, layout)

    def of(self, header: Header, needed: bool = False) -> Layout:
        """Unless a model is `needed` now, an earlier task of the same queue may yet bring one."""
        # Rows to be learned that name no link are read as the stored ones were, too.
        asks = header.options.score or (self._layout.rows and not self._layout.link)
        if not (asks and header.kb and self._store):
            return self._layout
        needed &= header.options.score
        if found := self._found.get(header.kb):
            return found
        from relax_core.score import trained_layout  # It loads numba, which other producers do without.

        if (found := trained_layout(self._store, header.kb, self._layout, needed)) is not self._layout:
            self._found[header.kb] = found
        return found

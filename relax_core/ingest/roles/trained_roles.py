"""Gives a later input the roles that its columns had when a model was trained. The user's own options come first."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from relax_core.ingest.frames.frame import Frame
from relax_core.ingest.frames.headers import Role
from relax_core.ingest.frames.layout import Layout

# The option that names each role's column.
OF_EDGES = {"source": "source", "target": "target", "weight": "weight", "relation": "relation"}
OF_NODES = {"id": "id_column", "label": "label_column", "kind": "kind_column", "known from": "known_from_column"}


def preferring(roles: Sequence[Role], layout: Layout) -> list[Role]:
    """So that a reader tells a header by the names that it had in training."""
    if not (trained := layout.trained):
        return list(roles)
    return [
        role._replace(
            trained=trained.headers.get((OF_EDGES | OF_NODES).get(role.name, "")),
            ordinary=trained.node_columns if role.name in OF_NODES else trained.edge_columns,
        )
        for role in roles
    ]


def with_links(layout: Layout) -> Layout:
    """For a table of edges, which needs them to be read."""
    if (
        not (layout.trained and layout.trained.links)
        or layout.link
        or layout.source
        or layout.target
        or layout.relation
    ):
        return layout
    return dataclasses.replace(layout, link=layout.trained.links)


def applied(layout: Layout, edges: Frame, nodes: Sequence[Frame]) -> Layout:
    """As if the user had named those of the columns that this input has."""
    if not (trained := layout.trained):
        return layout
    linked = [end.partition("=")[0].strip() for link in trained.links for end in link.split(":")]
    if not edges.keyed or all(_has(edges, name) for name in linked):
        layout = with_links(layout)
    of_edges = ["weight"] if layout.link else OF_EDGES.values()
    places = dict.fromkeys(of_edges, (edges,)) | dict.fromkeys(OF_NODES.values(), tuple(nodes))
    named: dict[str, Any] = {
        option: header
        for option, header in trained.headers.items()
        if not getattr(layout, option) and any(_has(frame, header) for frame in places.get(option, ()))
    }
    return dataclasses.replace(layout, **named) if named else layout


def _has(frame: Frame, header: str) -> bool:
    return bool(Role("", header).find_all(frame.headers))

"""Asks everything that shows a node's label, and holds the answers against each other."""

from relax_core.knowledge.stored.snapshot import Snapshot
from relax_producer import NotFound


def is_small(kb):
    with kb._opened() as store:
        return Snapshot(store, kb.name).head.small > 0


def agreed(kb, nodes):
    """The label of each of these nodes that was seen, once `get`, `labels`, `latest`, search and the pages agree."""
    today = {node.id: node for node in kb.get(*nodes) if node.seen}
    labels = {name: node.label for name, node in today.items()}
    assert {row[0]: row[1] for row in kb.labels().rows() if row[0] in nodes} == labels
    assert {name for name in kb.search("", 10_000) if name in nodes} == set(today)
    try:
        result = kb.latest().model()
        latest, newest = {node.id: node for node in result.nodes}, result.id
    except NotFound:
        latest, newest = {}, None
    # A small task's own result also labels the nodes that it only names, and they keep what they had.
    if latest and is_small(kb):
        labelled = {name for name, node in today.items() if node.label and node.task in (None, newest)}
        latest = {name: node for name, node in latest.items() if name in labelled}

    for name, node in today.items():
        page, pinned = kb.node(name), node.pin is not None and node.task is None
        assert (page.label, page.pinned) == (node.label, pinned), name
        # A task that has no label for a node leaves it the one from before.
        for shown in filter(None, (latest.get(name), page.newest)):
            assert shown.label == node.label or (shown.label is None and not pinned), name
            assert shown.known if pinned else not shown.known or node.known is not None, name
        for other in (other for other in page.neighbours if other.id in today):
            theirs = today[other.id]
            assert other.label == theirs.label or (other.label is None and theirs.task), (name, other.id)
            assert not other.known or other.label in (theirs.pin, theirs.known) or theirs.known, (name, other.id)
    return labels

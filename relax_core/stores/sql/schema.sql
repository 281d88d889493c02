-- Format 1. A row of counts or labels goes when its count reaches 0.
CREATE TABLE kbs (
    kb INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    tasks INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE labels (
    kb INTEGER, label TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (kb, label)
) WITHOUT ROWID;
CREATE TABLE entries (
    place INTEGER PRIMARY KEY,
    kb INTEGER NOT NULL, task_id TEXT NOT NULL, digest TEXT NOT NULL,
    time INTEGER NOT NULL, size INTEGER NOT NULL, record TEXT NOT NULL,
    UNIQUE (kb, task_id)
);
CREATE INDEX entries_in_order ON entries (kb, place);
CREATE TABLE chunks (
    kb INTEGER NOT NULL, record TEXT NOT NULL, part INTEGER NOT NULL, bytes BLOB NOT NULL,
    UNIQUE (kb, record, part)
);
-- A node's own counts have other = node.
CREATE TABLE counts (
    kb INTEGER, node TEXT, other TEXT, field TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (kb, node, other, field)
) WITHOUT ROWID;
CREATE TABLE links (
    kb INTEGER, node TEXT, other TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (kb, node, other)
) WITHOUT ROWID;
CREATE INDEX links_by_count ON links (kb, node, count, other);
CREATE TABLE pins (
    kb INTEGER, node TEXT, label TEXT NOT NULL,
    PRIMARY KEY (kb, node)
) WITHOUT ROWID;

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

-- A node's own counts have other = node. A pair has node < other, and its links in the field ''.
CREATE TABLE counts (
    kb INTEGER, node TEXT, other TEXT, field TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (kb, node, other, field)
) WITHOUT ROWID;

-- The links again, from both ends and in order of count. The triggers keep it.
CREATE TABLE neighbours (
    kb INTEGER, node TEXT, count INTEGER, other TEXT,
    PRIMARY KEY (kb, node, count, other)
) WITHOUT ROWID;

CREATE TRIGGER linked AFTER INSERT ON counts WHEN new.field = '' BEGIN
    INSERT INTO neighbours VALUES (new.kb, new.node, new.count, new.other), (new.kb, new.other, new.count, new.node);
END;

CREATE TRIGGER linked_again AFTER UPDATE ON counts WHEN new.field = '' BEGIN
    DELETE FROM neighbours WHERE kb = old.kb AND node = old.node AND count = old.count AND other = old.other;
    DELETE FROM neighbours WHERE kb = old.kb AND node = old.other AND count = old.count AND other = old.node;
    INSERT INTO neighbours SELECT new.kb, new.node, new.count, new.other WHERE new.count > 0;
    INSERT INTO neighbours SELECT new.kb, new.other, new.count, new.node WHERE new.count > 0;
END;

CREATE TABLE pins (
    kb INTEGER, node TEXT, label TEXT NOT NULL,
    PRIMARY KEY (kb, node)
) WITHOUT ROWID;

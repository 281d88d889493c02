-- Format 2. stores/base.py gives the rules.
CREATE TABLE heads (kb TEXT PRIMARY KEY, version TEXT NOT NULL, head BLOB NOT NULL);

-- The owner is the lease that staged it, or 'dead'; a published record has none.
CREATE TABLE records (
    record INTEGER PRIMARY KEY, kb TEXT NOT NULL, name TEXT NOT NULL, size INTEGER NOT NULL, owner TEXT,
    UNIQUE (kb, name)
);

CREATE INDEX unpublished ON records (kb, owner) WHERE owner IS NOT NULL;

-- The key is the record times 2^32, plus the part's number, so that no second index has to be written.
CREATE TABLE parts (part INTEGER PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE leases (kb TEXT, token TEXT, until REAL NOT NULL, PRIMARY KEY (kb, token)) WITHOUT ROWID;

-- See jobs/sqlite.py. A job with no knowledge base has the kb ''. `fields` is JSON.
-- `due` is the end of a running job's lease, or the time at which an ended one expires.
CREATE TABLE jobs (
    place INTEGER PRIMARY KEY, kb TEXT NOT NULL, id TEXT NOT NULL, state TEXT NOT NULL, due INTEGER,
    fields TEXT NOT NULL,
    UNIQUE (id, kb)
);

CREATE INDEX jobs_by_state ON jobs (state, place);

CREATE INDEX jobs_by_due ON jobs (due) WHERE due IS NOT NULL;

CREATE INDEX backlog ON jobs (kb, state) WHERE state = 'queued';

-- See jobs/sqlite_events.py.
CREATE TABLE events (time INTEGER, number INTEGER, fields TEXT NOT NULL, PRIMARY KEY (time, number)) WITHOUT ROWID;

-- Added by format 3. See stores/journal.py.
CREATE TABLE IF NOT EXISTS journals (
    kb TEXT PRIMARY KEY, last INTEGER NOT NULL, epoch TEXT NOT NULL, clock INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS journal_entries (
    kb TEXT, number INTEGER, data BLOB NOT NULL, PRIMARY KEY (kb, number)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS logs (
    kb TEXT, key BLOB, last INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (kb, key)
) WITHOUT ROWID;

-- See `reserve` in stores/base.py.
CREATE TABLE IF NOT EXISTS reservations (
    kb TEXT, holder TEXT, item TEXT NOT NULL, until REAL NOT NULL, PRIMARY KEY (kb, holder)
) WITHOUT ROWID;

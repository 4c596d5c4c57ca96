CREATE TABLE sessions (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE,
    issue  TEXT,
    state  TEXT NOT NULL,
    closed INTEGER NOT NULL,
    data   TEXT NOT NULL
) STRICT;
CREATE INDEX open_sessions ON sessions (id) WHERE NOT closed;

CREATE TABLE timeline (
    number  INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions,
    entry   TEXT NOT NULL
) STRICT;
CREATE INDEX timeline_by_session ON timeline (session);

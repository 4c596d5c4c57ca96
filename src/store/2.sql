CREATE TABLE claims (
    session INTEGER PRIMARY KEY,
    issue   TEXT NOT NULL,
    -- What GitHub shows: 'held', 'released' or 'finished'. NULL while that is not known.
    posted  TEXT,
    data    TEXT NOT NULL
) STRICT;

-- A claim is stored before its session, and means nothing without it.
CREATE VIEW standings AS
SELECT claims.*,
       CASE state WHEN 'landed' THEN 'finished' WHEN 'discarded' THEN 'released' ELSE 'held' END AS wanted
FROM claims JOIN sessions ON id = session AND sessions.issue = claims.issue;

-- Finished sessions stay for good, so each question about them has an index.
CREATE INDEX sessions_by_name ON sessions (name COLLATE NOCASE);
CREATE INDEX sessions_by_issue ON sessions (issue COLLATE NOCASE);
CREATE INDEX sessions_by_issue_number ON sessions (CAST(issue AS INTEGER));
CREATE INDEX claims_by_issue ON claims (issue);

-- The time at which it expires, or else 'Undated', 'Freeing' or 'Freed'. NULL if it is damaged.
ALTER TABLE sessions ADD COLUMN keeping TEXT AS (CASE WHEN json_valid(data)
    THEN coalesce(data ->> '$.keeping.Until', data ->> '$.keeping', 'Undated') END);
CREATE INDEX kept_sessions ON sessions (keeping) WHERE closed AND keeping != 'Freed';

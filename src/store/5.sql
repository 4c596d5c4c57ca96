-- No table changes. Sessions now have the stages of the merge queue, which an older release cannot read.

-- Until now only a note said that a landed session's worktree could not be removed.
UPDATE sessions SET data = json_set(data, '$.is_worktree_left', json('true'))
WHERE CASE WHEN closed AND json_valid(data)
    THEN json_extract(data, '$.notes[0]') LIKE 'The worktree is left%' END;

-- For the digest. A damaged entry has no time.
CREATE INDEX timeline_by_time
ON timeline (CASE WHEN json_valid(entry) THEN unixepoch(entry ->> '$.time') END);

-- What GitHub should show. A claim is stored before its session, and is NULL here without it.
ALTER TABLE claims ADD COLUMN wanted TEXT;
UPDATE claims SET wanted = (SELECT wanted FROM standings WHERE standings.session = claims.session);
DROP VIEW standings;

CREATE INDEX due_claims ON claims (session) WHERE posted IS NOT wanted;
CREATE INDEX labels_left ON claims (session) WHERE posted = 'finished' AND data ->> '$.added.label';

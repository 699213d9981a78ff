-- From format 2 to 3.

CREATE TABLE chat (episode INTEGER, n INTEGER, chat JSON);

ALTER TABLE episode ADD COLUMN version VARCHAR;
ALTER TABLE episode ADD COLUMN outdated BOOLEAN DEFAULT false;
ALTER TABLE iteration ADD COLUMN version VARCHAR;
ALTER TABLE iteration ADD COLUMN designer VARCHAR;
ALTER TABLE iteration ADD COLUMN outdated BOOLEAN DEFAULT false;
ALTER TABLE gradient ADD COLUMN outdated BOOLEAN DEFAULT false;
ALTER TABLE imitation ADD COLUMN outdated BOOLEAN DEFAULT false;

-- What they were played on is settled when the session is next resumed.
UPDATE episode SET version = 'unrecorded' WHERE policy IS DISTINCT FROM 'imported';
UPDATE iteration SET version = 'unrecorded';

-- A recipe that names no revision of the prompts has the first.
UPDATE meta SET value = json_merge_patch(value, '{"policy": {"revision": 1}}')
WHERE key IN ('recipe', 'first_recipe') AND (value->'policy'->>'revision') IS NULL;

-- A URL may no longer hold a secret: a user and password, a server's query, or a key in a query.
UPDATE meta SET value = regexp_replace(regexp_replace(regexp_replace(
    value::VARCHAR,
    '://[^/?#"\s]*@', '://', 'g'),
    '("url": ?"[^"?#]*)[?#][^"]*', '\1', 'g'),
    '(://[^"?#\s]*)[?#][^"\s]*(key|token|secret|password|pwd|auth|sig|signature)=[^"\s]*', '\1', 'gi')
WHERE key IN ('recipe', 'first_recipe');

-- A designer on a server of its own was given the key of the policy's server.
UPDATE meta SET value = json_merge_patch(value, '{"designer": {"api_key_env": null}}')
WHERE key IN ('recipe', 'first_recipe')
  AND (value->'designer'->>'api_key_env') = (value->'policy'->>'api_key_env')
  AND (value->'designer'->>'url') IS DISTINCT FROM (value->'policy'->>'url');

INSERT INTO meta SELECT 'learned_with', value FROM meta WHERE key = 'recipe' AND EXISTS (FROM arm);
INSERT INTO meta SELECT 'unrecorded', json_object('recipe', value) FROM meta WHERE key = 'recipe';

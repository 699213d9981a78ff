-- From format 2 to 3.

CREATE TABLE chat (episode INTEGER, n INTEGER, chat JSON);

CREATE TABLE unconstrained_score (arm INTEGER, kind VARCHAR, seed INTEGER, episode INTEGER);
CREATE TABLE general_answer (
    arm INTEGER, question VARCHAR, base_answer VARCHAR, base_right BOOLEAN, answer VARCHAR,
    is_right BOOLEAN
);
ALTER TABLE message ADD COLUMN said VARCHAR DEFAULT '';
CREATE TABLE stress (
    arm INTEGER, held_out BOOLEAN, n INTEGER, part VARCHAR, name VARCHAR, kind VARCHAR,
    episode INTEGER, proven BOOLEAN
);
CREATE TABLE search (
    id INTEGER, task VARCHAR, stack VARCHAR, version VARCHAR, round INTEGER, win JSON, lesson JSON
);
CREATE TABLE search_state (
    search INTEGER, n INTEGER, parent INTEGER, action JSON, shown VARCHAR, listed JSON,
    refused BOOLEAN, ended BOOLEAN, won BOOLEAN, score DOUBLE
);
ALTER TABLE episode ADD COLUMN version VARCHAR;
ALTER TABLE episode ADD COLUMN outdated BOOLEAN DEFAULT false;
ALTER TABLE episode ADD COLUMN reason VARCHAR;
ALTER TABLE iteration ADD COLUMN version VARCHAR;
ALTER TABLE iteration ADD COLUMN designer VARCHAR;
ALTER TABLE iteration ADD COLUMN outdated BOOLEAN DEFAULT false;
ALTER TABLE iteration ADD COLUMN depth INTEGER DEFAULT 1;
ALTER TABLE diagnosis ADD COLUMN notes JSON DEFAULT '{}';
ALTER TABLE candidate RENAME COLUMN ladder TO variants;
ALTER TABLE candidate ADD COLUMN card VARCHAR;
ALTER TABLE gradient ADD COLUMN outdated BOOLEAN DEFAULT false;
ALTER TABLE imitation ADD COLUMN outdated BOOLEAN DEFAULT false;

-- `round` held the depth, in the first round.
UPDATE iteration SET depth = round, round = 1 WHERE taught IS NULL;

-- A teacher's Stage is proposed in an attempt of its own, and was reviewed by its weakness.
UPDATE iteration SET max_attempts = 1
WHERE max_attempts = 0 AND id NOT IN (SELECT iteration FROM candidate WHERE way = 'imported');
UPDATE candidate SET card = diagnosis.weakness FROM diagnosis
WHERE way = 'mistake' AND diagnosis.iteration = candidate.iteration;

INSERT INTO score SELECT NULL, kind, seed, episode FROM measurement;
DROP TABLE measurement;

-- What they were played on is settled when the session is next resumed.
UPDATE episode SET version = 'unrecorded' WHERE policy IS DISTINCT FROM 'imported';
UPDATE iteration SET version = 'unrecorded';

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

-- Prompts of revision 1 were laid out otherwise. A recipe that names no revision had those.
INSERT INTO meta
SELECT 'unrecorded', json_object('other_prompts', coalesce(value->'policy'->>'revision', '1') = '1')
FROM meta WHERE key = 'recipe';

-- Imitation takes the place of GRPO's own warm start.
UPDATE meta SET value = json_merge_patch(value, '{"learn": {"by": "imitation+grpo"}}')
WHERE key IN ('recipe', 'first_recipe')
  AND (value->'learn'->>'by') = 'grpo' AND (value->'train'->>'warm_start')::INTEGER > 0;

UPDATE meta SET value = json_merge_patch(
    value,
    '{"policy": {"revision": null}, "teacher": {"revision": null}, "train": {"warm_start": null}}')
WHERE key IN ('recipe', 'first_recipe', 'learned_with');

UPDATE meta SET value = json_merge_patch(value, json_object('recipe',
    (SELECT value FROM meta WHERE key = 'recipe')))
WHERE key = 'unrecorded';

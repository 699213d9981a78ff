-- The current format. Tables have singular names and are private; the views are what users may
-- rely on. A migration changes only tables: the views are then made anew from this file.

CREATE TABLE meta (key VARCHAR, value JSON);

CREATE TABLE stack (hash VARCHAR, body JSON);

CREATE TABLE iteration (
    id INTEGER, task VARCHAR, kind VARCHAR, round INTEGER, base VARCHAR, max_attempts INTEGER,
    policy VARCHAR,    -- the one that is being observed
    baseline VARCHAR,  -- the verdict on the base, once it has been observed
    closed VARCHAR,    -- why it ended without an approval
    error VARCHAR,     -- what stopped it, until it is started again
    control VARCHAR,   -- a control designer's name. Its candidates get verdicts, never decisions
    taught INTEGER,    -- the row of `arm` whose knowledge the policy has
    version VARCHAR,   -- that of its bare task, as an episode has it
    designer VARCHAR,  -- the hash of the designer's and the teacher's files
    outdated BOOLEAN DEFAULT false,  -- something that it rests on has changed
    depth INTEGER DEFAULT 1  -- one more than the approvals of its round that it builds on
);

CREATE TABLE episode (
    id INTEGER, benchmark VARCHAR, task VARCHAR, split VARCHAR, held_out BOOLEAN, purpose VARCHAR,
    iteration INTEGER, candidate INTEGER, stack VARCHAR, policy VARCHAR, model VARCHAR, seed BIGINT,
    outcome VARCHAR, score DOUBLE, error_source VARCHAR, error_code VARCHAR, error VARCHAR,
    length INTEGER, tokens BIGINT, seconds DOUBLE, start JSON, legs JSON, metrics JSON,
    round INTEGER,  -- of learning, for an episode that skills or a warm start are drawn from
    skills JSON,    -- the ids of those that the policy was given
    created TIMESTAMP DEFAULT now(),
    version VARCHAR,  -- the hash of the benchmark, the tasks' data and the untaught policy
    outdated BOOLEAN DEFAULT false,  -- it is of another version, or of an outdated iteration
    reason VARCHAR,  -- the verifier's, for an episode that was not won
    CHECK (NOT held_out OR purpose IN ('evaluation', 'manual'))
);

-- A step's prompt is the first `prompt_kept` characters of the one before, then `prompt_added`.
CREATE TABLE step (
    episode INTEGER, n INTEGER, action VARCHAR, sent JSON, ran JSON, made VARCHAR, shown VARCHAR,
    data JSON, blocked VARCHAR, refused BOOLEAN, reward DOUBLE, terminated BOOLEAN, changes JSON,
    prompt_kept INTEGER, prompt_added VARCHAR, reply VARCHAR,
    prompt_tokens INTEGER, reply_tokens INTEGER, seconds DOUBLE
);

-- What a model read up to step n and its reply, unless the next step only added to that.
CREATE TABLE chat (episode INTEGER, n INTEGER, chat JSON);

-- The tokens that the prompt of step n had no room for.
CREATE TABLE trimming (episode INTEGER, n INTEGER, tokens INTEGER);

-- What a teacher would do in the state before step n. `admissible` is what the policy chooses among.
CREATE TABLE label (episode INTEGER, n INTEGER, action VARCHAR, sent JSON, admissible JSON);

-- A step at which a lost episode of the policy's own score shows a weakness.
CREATE TABLE sign (episode INTEGER, weakness VARCHAR, step INTEGER);

CREATE TABLE call (
    id INTEGER, iteration INTEGER, attempt INTEGER, model VARCHAR, seed BIGINT, prompt VARCHAR,
    reply VARCHAR, prompt_tokens INTEGER, reply_tokens INTEGER, seconds DOUBLE
);

-- An agent designer's call with its result, or a line that it is told.
CREATE TABLE message (
    id INTEGER, iteration INTEGER, attempt INTEGER, author VARCHAR, call JSON, thought VARCHAR,
    text VARCHAR, draft VARCHAR, position INTEGER, created TIMESTAMP DEFAULT now(),
    said VARCHAR DEFAULT ''
);

CREATE TABLE diagnosis (
    id INTEGER, iteration INTEGER, weakness VARCHAR, text VARCHAR, fact VARCHAR, cites JSON,
    notes JSON DEFAULT '{}'  -- what a proposer keeps from observing, for its proposal
);

CREATE TABLE candidate (
    id INTEGER, iteration INTEGER, attempt INTEGER, author VARCHAR, way VARCHAR, rationale VARCHAR,
    variants JSON,  -- stack hashes, easiest first
    first INTEGER,  -- the index of the one that is tried first
    stack VARCHAR,  -- the one that the verdict is about
    at_least INTEGER DEFAULT 0,
    verdict VARCHAR, detail VARCHAR, trials JSON DEFAULT '[]', report JSON DEFAULT '{}',
    created TIMESTAMP DEFAULT now(),
    card VARCHAR  -- the candidates of a round that have the same one are reviewed together
);

-- What a candidate is validated with. Without a candidate, it is the diagnosis's antidote.
CREATE TABLE support (
    id INTEGER, iteration INTEGER, candidate INTEGER, antidote VARCHAR, placebo VARCHAR, paths JSON
);

-- Only ever added to. A null decision undoes the one before.
CREATE TABLE decision (
    id INTEGER, candidate INTEGER, decision VARCHAR, reason VARCHAR, override BOOLEAN,
    decided_by VARCHAR, created TIMESTAMP DEFAULT now()
);

CREATE TABLE skill (
    id INTEGER, arm VARCHAR, round INTEGER, form VARCHAR, title VARCHAR, applies VARCHAR,
    text VARCHAR, stack VARCHAR, episodes JSON DEFAULT '[]', duplicate_of INTEGER,
    enabled BOOLEAN DEFAULT true, edited BOOLEAN DEFAULT false,
    stale BOOLEAN DEFAULT false  -- its stack or its episodes have left the lesson
);

-- What an arm had learned after a round. The newest row of an arm and round stands.
CREATE TABLE arm (
    id INTEGER, name VARCHAR, round INTEGER, learner VARCHAR, stacks JSON,
    rigging INTEGER, training INTEGER, knowledge JSON
);

-- A row of `arm` that rested on something which was undone or has changed.
CREATE TABLE withdrawal (arm INTEGER);

-- The episodes that a score counts: an arm's, or with no arm the untaught policy's own.
-- Scores of one policy share episodes.
CREATE TABLE score (arm INTEGER, kind VARCHAR, seed INTEGER, episode INTEGER);

-- How a row of `arm` does outside of envlab.
CREATE TABLE unconstrained_score (arm INTEGER, kind VARCHAR, seed INTEGER, episode INTEGER);
CREATE TABLE general_answer (
    arm INTEGER, question VARCHAR, base_answer VARCHAR, base_right BOOLEAN, answer VARCHAR,
    is_right BOOLEAN
);
-- The episodes of a stress table: of a row of `arm`, or with none of the untaught policy.
CREATE TABLE stress (
    arm INTEGER, held_out BOOLEAN, n INTEGER, part VARCHAR, name VARCHAR, kind VARCHAR,
    episode INTEGER, proven BOOLEAN
);
-- One round's search of a task, and the states that it has added to the task's graph.
CREATE TABLE search (
    id INTEGER, task VARCHAR, stack VARCHAR, version VARCHAR, round INTEGER, win JSON, lesson JSON
);
CREATE TABLE search_state (
    search INTEGER, n INTEGER, parent INTEGER, action JSON, shown VARCHAR, listed JSON,
    refused BOOLEAN, ended BOOLEAN, won BOOLEAN, score DOUBLE
);
-- One step of GRPO, and one update of imitation. `run` names the LoRA's folder.
CREATE TABLE gradient (
    id INTEGER, run VARCHAR, arm VARCHAR, round INTEGER, step INTEGER, wins INTEGER, n INTEGER,
    groups INTEGER, useful INTEGER, loss DOUBLE, seconds DOUBLE, outdated BOOLEAN DEFAULT false
);
CREATE TABLE imitation (
    run VARCHAR, arm VARCHAR, round INTEGER, step INTEGER, labels INTEGER, loss DOUBLE,
    seconds DOUBLE, created TIMESTAMP DEFAULT now(), outdated BOOLEAN DEFAULT false
);

CREATE VIEW stacks AS FROM stack;
CREATE VIEW episodes AS FROM episode;
CREATE VIEW steps AS FROM step;
CREATE VIEW trims AS FROM trimming;
CREATE VIEW labels AS FROM label;
CREATE VIEW signs AS FROM sign;
CREATE VIEW calls AS FROM call;
CREATE VIEW messages AS FROM message;
CREATE VIEW decisions AS FROM decision;
CREATE VIEW gradients AS FROM gradient;
CREATE VIEW imitations AS FROM imitation;

CREATE VIEW measurements AS
SELECT m.episode, e.split, e.held_out, m.kind, e.task, m.seed, e.outcome, e.length
FROM score m JOIN episode e ON e.id = m.episode WHERE m.arm IS NULL;

CREATE VIEW arms AS
FROM arm WHERE id NOT IN (SELECT arm FROM withdrawal)
QUALIFY row_number() OVER (PARTITION BY name, round ORDER BY id DESC) = 1;

CREATE VIEW scores AS
SELECT a.name AS arm, a.round, e.split, s.kind, e.task, s.seed, s.episode, e.outcome, e.length,
       a.knowledge->>'lora' AS lora
FROM score s JOIN arms a ON a.id = s.arm JOIN episode e ON e.id = s.episode;

CREATE VIEW unconstrained_scores AS
SELECT a.name AS arm, a.round, e.split, s.kind, e.task, s.seed, s.episode, e.outcome, e.length,
       a.knowledge->>'lora' AS lora
FROM unconstrained_score s JOIN arms a ON a.id = s.arm JOIN episode e ON e.id = s.episode;

CREATE VIEW general_answers AS
SELECT a.name AS arm, a.round, g.* EXCLUDE (arm) FROM general_answer g JOIN arms a ON a.id = g.arm;

-- A table holds while its arm stands and none of its episodes is outdated.
CREATE VIEW stresses AS
SELECT a.name AS arm, a.round, s.* EXCLUDE (arm), e.split, e.task, e.stack, e.seed, e.outcome,
       e.length
FROM stress s JOIN episode e ON e.id = s.episode LEFT JOIN arms a ON a.id = s.arm
WHERE s.arm IS NULL OR a.id IS NOT NULL
QUALIFY NOT bool_or(e.outdated) OVER (PARTITION BY s.arm, s.held_out);

CREATE VIEW searches AS
SELECT s.* EXCLUDE (id), (SELECT count(*) FROM search_state WHERE search = s.id) AS tries
FROM search s;

CREATE VIEW skills AS
SELECT s.* EXCLUDE (duplicate_of, stale), t.body->>'task' AS task, c.candidate, c.weakness,
       s.id NOT IN (SELECT coalesce(duplicate_of, id) FROM skill WHERE NOT stale) AS stale
FROM skill s
LEFT JOIN stack t ON t.hash = s.stack
LEFT JOIN (
    SELECT c.stack, max(c.id) AS candidate, arg_max(d.weakness, c.id) AS weakness
    FROM candidate c LEFT JOIN diagnosis d USING (iteration)
    WHERE c.iteration IN (SELECT id FROM iteration WHERE NOT outdated) GROUP BY c.stack
) c ON c.stack = s.stack
WHERE s.duplicate_of IS NULL;

CREATE VIEW diagnoses AS
SELECT d.*, i.task, i.round, i.depth, i.outdated
FROM diagnosis d JOIN iteration i ON i.id = d.iteration;

-- In a test of aim, a candidate's own rate is that with the placebo.
CREATE VIEW candidates AS
SELECT c.id, i.task, i.round, i.control, c.attempt, c.verdict, d.decision, d.reason,
       coalesce(d.override, false) AS override,
       coalesce(e.wins, 0) AS wins, coalesce(e.rollouts, 0) AS rollouts,
       c.* EXCLUDE (id, attempt, verdict), d.decided_by, i.outdated, i.depth
FROM candidate c
JOIN iteration i ON i.id = c.iteration
LEFT JOIN (
    FROM decision QUALIFY row_number() OVER (PARTITION BY candidate ORDER BY id DESC) = 1
) d ON d.candidate = c.id
LEFT JOIN (
    SELECT candidate, stack, count(*) FILTER (outcome = 'won') AS wins, count(*) AS rollouts
    FROM episode WHERE purpose IN ('validation', 'placebo') AND outcome <> 'error' GROUP BY ALL
) e ON e.candidate = c.id AND e.stack = c.stack;

-- The rigger's state machine. The phase follows from the record, so the two cannot disagree.
-- An imported candidate has an iteration of its own, with no designer.
CREATE VIEW iterations AS
SELECT i.*, coalesce(c.attempts, 0) AS attempts, coalesce(c.approved, false) AS approved,
    CASE
        WHEN i.outdated OR i.closed IS NOT NULL THEN 'done'
        WHEN i.baseline IS NULL THEN 'observe'
        WHEN c.unjudged THEN 'validate'
        WHEN c.approved OR (c.waiting AND i.control IS NOT NULL) THEN 'done'
        WHEN c.waiting THEN 'review'
        WHEN c.imported THEN 'done'
        WHEN i.id NOT IN (SELECT iteration FROM diagnosis) THEN 'diagnose'
        WHEN coalesce(c.attempts, 0) < i.max_attempts THEN 'write'
        ELSE 'done'
    END AS phase,
    coalesce(c.imported, false) AS imported
FROM iteration i
LEFT JOIN (
    SELECT iteration, max(attempt) AS attempts, bool_or(verdict IS NULL) AS unjudged,
           bool_or(decision = 'approved') AS approved, bool_or(way = 'imported') AS imported,
           bool_or(verdict = 'accept' AND decision IS NULL) AS waiting
    FROM candidates GROUP BY iteration
) c ON c.iteration = i.id;

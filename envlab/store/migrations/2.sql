-- From format 1 to 2.

CREATE TABLE label (episode INTEGER, n INTEGER, action VARCHAR, sent JSON, admissible JSON);

CREATE TABLE imitation (
    run VARCHAR, arm VARCHAR, round INTEGER, step INTEGER, labels INTEGER, loss DOUBLE,
    seconds DOUBLE, created TIMESTAMP DEFAULT now()
);

CREATE TABLE withdrawal (arm INTEGER);

CREATE TABLE trimming (episode INTEGER, n INTEGER, tokens INTEGER);

CREATE TABLE support (
    id INTEGER, iteration INTEGER, candidate INTEGER, antidote VARCHAR, placebo VARCHAR, paths JSON
);

CREATE TABLE message (
    id INTEGER, iteration INTEGER, attempt INTEGER, author VARCHAR, call JSON, thought VARCHAR,
    text VARCHAR, draft VARCHAR, position INTEGER, created TIMESTAMP DEFAULT now()
);

CREATE TABLE measurement (episode INTEGER, kind VARCHAR, seed INTEGER);
CREATE TABLE sign (episode INTEGER, weakness VARCHAR, step INTEGER);

-- Times are milliseconds since 1970. A destination of '' stands for the channel's processors.
-- docs/storage.md explains how the tables work together.

-- Append-only. An id holds its time and its node's slot, so ids sort by arrival.
CREATE TABLE culvert.messages (
    id           BIGINT PRIMARY KEY,
    channel      TEXT NOT NULL,
    received_at  BIGINT NOT NULL,
    nonce        BIGINT NOT NULL,
    route        TEXT NOT NULL,
    ordered      BOOLEAN NOT NULL,
    key          TEXT,
    sender_id    TEXT,
    sender_scope BIGINT, -- a hash of what else a duplicate must share, such as its topic
    sender_hash  BIGINT, -- stands for channel, scope and id in the index, which it keeps small
    body_hash    BIGINT,
    format       TEXT NOT NULL,
    content_type TEXT NOT NULL,
    metadata     TEXT NOT NULL,
    lz4_size     BIGINT, -- if set, `body` is an LZ4 block that expands to this many bytes
    body         BYTEA
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0,
        toast.autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_cost_delay = 0);
-- The default compression costs several times the write that it saves.
ALTER TABLE culvert.messages ALTER body SET STORAGE EXTERNAL;
CREATE UNIQUE INDEX messages_by_sender_id ON culvert.messages (sender_hash) WHERE sender_hash IS NOT NULL;
CREATE INDEX messages_by_key ON culvert.messages (key, id) WHERE key IS NOT NULL;
-- For searches by hash, which on SQLite go through other tables.
CREATE VIEW culvert.senders AS SELECT sender_hash, id, sender_id FROM culvert.messages;

-- Append-only: what one commit learned about one message. `status` is set when it finished the message.
CREATE TABLE culvert.outcomes (
    message_id BIGINT NOT NULL,
    id         BIGINT NOT NULL,
    status     TEXT,
    late       BOOLEAN NOT NULL,
    entries    TEXT NOT NULL,
    PRIMARY KEY (message_id, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX outcomes_late ON culvert.outcomes (id, message_id) WHERE late;

-- Only what waits, is dead or is in the trash. A healthy message never has a row here.
CREATE TABLE culvert.deliveries (
    message_id     BIGINT NOT NULL,
    destination    TEXT NOT NULL,
    channel        TEXT NOT NULL,
    state          TEXT NOT NULL,
    owner          BIGINT,
    due_at         BIGINT NOT NULL DEFAULT 0,
    not_before     BIGINT NOT NULL DEFAULT 0,
    tries          BIGINT NOT NULL DEFAULT 0,
    crashes        BIGINT NOT NULL DEFAULT 0,
    key_generation BIGINT NOT NULL DEFAULT 0,
    in_doubt       BOOLEAN NOT NULL DEFAULT FALSE,
    prepared       BOOLEAN NOT NULL DEFAULT FALSE,
    recoveries     BIGINT NOT NULL DEFAULT 0,
    size           BIGINT NOT NULL,
    stage          TEXT,
    step           TEXT,
    kind           TEXT,
    error          TEXT,
    failed_at      BIGINT,
    cause          TEXT,
    cleared_at     BIGINT,
    PRIMARY KEY (message_id, destination)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0);
CREATE INDEX deliveries_due ON culvert.deliveries (channel, destination, due_at, message_id)
    WHERE state = 'pending' AND owner IS NULL;
CREATE INDEX deliveries_by_channel ON culvert.deliveries (channel, state, message_id);
CREATE INDEX deliveries_by_owner ON culvert.deliveries (owner) WHERE owner IS NOT NULL;
CREATE INDEX deliveries_by_state ON culvert.deliveries (state, message_id)
    WHERE state = 'dead' OR state = 'cleared' OR state = 'suspect';
-- With `state` as a column too, Postgres would not go straight to a page's first id.
CREATE INDEX deliveries_by_cause ON culvert.deliveries (cause, message_id) WHERE state = 'dead';
CREATE INDEX deliveries_by_failure ON culvert.deliveries (cause, state, failed_at) WHERE cause IS NOT NULL;
CREATE INDEX deliveries_trash ON culvert.deliveries (cleared_at) WHERE cleared_at IS NOT NULL;

-- Apart from `deliveries`, whose rows change often. A null body means the message's own.
CREATE TABLE culvert.contexts (
    message_id   BIGINT NOT NULL,
    destination  TEXT NOT NULL,
    hidden       TEXT,
    properties   TEXT NOT NULL,
    format       TEXT NOT NULL,
    content_type TEXT NOT NULL,
    metadata     TEXT NOT NULL,
    body         BYTEA,
    PRIMARY KEY (message_id, destination)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0);
ALTER TABLE culvert.contexts ALTER body SET STORAGE EXTERNAL;

-- The latest content that someone gave to run in place of the original.
CREATE TABLE culvert.edits (
    message_id   BIGINT PRIMARY KEY,
    format       TEXT NOT NULL,
    content_type TEXT NOT NULL,
    body         BYTEA NOT NULL
);

-- The queue of each ordering key. Only the message with the lowest position may be sent.
CREATE TABLE culvert.turns (
    position    BIGINT GENERATED ALWAYS AS IDENTITY,
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    order_key   TEXT NOT NULL,
    message_id  BIGINT NOT NULL,
    PRIMARY KEY (message_id, destination)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000,
        autovacuum_vacuum_cost_delay = 0);
CREATE INDEX turns_by_key ON culvert.turns (channel, destination, order_key, position);

-- One row for each running server. Every commit advances `commits`, or fails on its NOT NULL.
CREATE TABLE culvert.nodes (
    slot        BIGINT PRIMARY KEY,
    incarnation BIGINT,
    commits     BIGINT NOT NULL,
    low_water   BIGINT NOT NULL,
    last_id     BIGINT NOT NULL,
    seen_at     BIGINT NOT NULL
) WITH (fillfactor = 20, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- Each node adds to its own rows, so nodes never wait for each other. Readers sum them.
CREATE TABLE culvert.counts (
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    slot        BIGINT NOT NULL,
    duplicates  BIGINT NOT NULL,
    dead        BIGINT NOT NULL,
    pending     BIGINT NOT NULL,
    cleared     BIGINT NOT NULL,
    delivered   BIGINT NOT NULL,
    dropped     BIGINT NOT NULL,
    PRIMARY KEY (channel, destination, slot)
) WITH (fillfactor = 20, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The rows of `deliveries` that each cause has, kept as `counts` is.
CREATE TABLE culvert.causes (
    cause       TEXT NOT NULL,
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    stage       TEXT NOT NULL,
    slot        BIGINT NOT NULL,
    dead        BIGINT NOT NULL,
    retrying    BIGINT NOT NULL,
    PRIMARY KEY (cause, channel, destination, stage, slot)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- Failures by the minute, for the last week.
CREATE TABLE culvert.failure_minutes (
    minute  BIGINT NOT NULL,
    channel TEXT NOT NULL,
    slot    BIGINT NOT NULL,
    died    BIGINT NOT NULL,
    retried BIGINT NOT NULL,
    PRIMARY KEY (minute, channel, slot)
) WITH (fillfactor = 50);

-- Every channel and destination that a node's config has named.
CREATE TABLE culvert.lanes (
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    known_at    BIGINT NOT NULL,
    retain      BIGINT NOT NULL,
    keep_bodies BOOLEAN NOT NULL,
    redacts     BOOLEAN NOT NULL, -- so that a node without the channel knows to show nothing
    paused      BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (channel, destination)
);

CREATE TABLE culvert.jobs (
    id          BIGINT PRIMARY KEY,
    status      TEXT NOT NULL,
    owner       BIGINT,
    request     TEXT NOT NULL,
    total       BIGINT NOT NULL DEFAULT 0,
    succeeded   BIGINT NOT NULL DEFAULT 0,
    dropped     BIGINT NOT NULL DEFAULT 0,
    failed      BIGINT NOT NULL DEFAULT 0,
    halted_by   TEXT,
    examples    TEXT,
    created_at  BIGINT NOT NULL,
    finished_at BIGINT
);

-- What a job still has to do.
CREATE TABLE culvert.job_items (
    job_id     BIGINT NOT NULL,
    message_id BIGINT NOT NULL,
    PRIMARY KEY (job_id, message_id)
);

-- Times are milliseconds since 1970. A destination of '' stands for the channel's processors.
-- The Postgres migration describes each table, and docs/storage.md how they work together.

CREATE TABLE messages (
    id           INTEGER PRIMARY KEY,
    channel      TEXT NOT NULL,
    received_at  INTEGER NOT NULL,
    nonce        INTEGER NOT NULL,
    route        TEXT NOT NULL,
    ordered      BOOLEAN NOT NULL,
    key          TEXT,
    sender_id    TEXT,
    sender_scope INTEGER, -- a hash of what else a duplicate must share, such as its topic
    sender_hash  INTEGER,
    body_hash    INTEGER,
    format       TEXT NOT NULL,
    content_type TEXT NOT NULL,
    metadata     TEXT NOT NULL,
    lz4_size     INTEGER, -- if set, `body` is an LZ4 block that expands to this many bytes
    body         BLOB
);
CREATE INDEX messages_by_key ON messages (key, id) WHERE key IS NOT NULL;

-- These stand for Postgres's unique index on `sender_hash`. A hash may be in both tables for a while.
CREATE TABLE filed_senders (sender_hash INTEGER PRIMARY KEY, id INTEGER NOT NULL);
CREATE TABLE unfiled_senders (id INTEGER PRIMARY KEY, sender_hash INTEGER NOT NULL);
-- One row at most: of the messages up to `began`, all with a hash below `reached` are filed.
CREATE TABLE filing_lap (began INTEGER NOT NULL, reached INTEGER NOT NULL);
CREATE TRIGGER sender_is_new BEFORE INSERT ON unfiled_senders BEGIN
    SELECT RAISE(ABORT, 'a message with this sender''s id')
        FROM filed_senders WHERE sender_hash = new.sender_hash;
END;
CREATE TRIGGER sender_is_gone AFTER DELETE ON messages WHEN old.sender_hash IS NOT NULL BEGIN
    DELETE FROM filed_senders WHERE sender_hash = old.sender_hash;
    DELETE FROM unfiled_senders WHERE id = old.id;
END;
CREATE VIEW senders AS
    SELECT s.sender_hash, id, sender_id FROM filed_senders s CROSS JOIN messages USING (id) UNION ALL
    SELECT s.sender_hash, id, sender_id FROM unfiled_senders s CROSS JOIN messages USING (id);

CREATE TABLE outcomes (
    message_id INTEGER NOT NULL,
    id         INTEGER NOT NULL,
    status     TEXT,
    late       BOOLEAN NOT NULL,
    entries    TEXT NOT NULL,
    PRIMARY KEY (message_id, id)
) WITHOUT ROWID;
CREATE INDEX outcomes_late ON outcomes (id, message_id) WHERE late;

CREATE TABLE deliveries (
    message_id     INTEGER NOT NULL,
    destination    TEXT NOT NULL,
    channel        TEXT NOT NULL,
    state          TEXT NOT NULL,
    owner          INTEGER,
    due_at         INTEGER NOT NULL DEFAULT 0,
    not_before     INTEGER NOT NULL DEFAULT 0,
    tries          INTEGER NOT NULL DEFAULT 0,
    crashes        INTEGER NOT NULL DEFAULT 0,
    key_generation INTEGER NOT NULL DEFAULT 0,
    in_doubt       BOOLEAN NOT NULL DEFAULT FALSE,
    prepared       BOOLEAN NOT NULL DEFAULT FALSE,
    recoveries     INTEGER NOT NULL DEFAULT 0,
    size           INTEGER NOT NULL,
    stage          TEXT,
    step           TEXT,
    kind           TEXT,
    error          TEXT,
    failed_at      INTEGER,
    cause          TEXT,
    cleared_at     INTEGER,
    PRIMARY KEY (message_id, destination)
) WITHOUT ROWID;
CREATE INDEX deliveries_due ON deliveries (channel, destination, due_at, message_id)
    WHERE state = 'pending' AND owner IS NULL;
CREATE INDEX deliveries_by_channel ON deliveries (channel, state, message_id);
CREATE INDEX deliveries_by_owner ON deliveries (owner) WHERE owner IS NOT NULL;
CREATE INDEX deliveries_by_state ON deliveries (state, message_id)
    WHERE state = 'dead' OR state = 'cleared' OR state = 'suspect';
CREATE INDEX deliveries_by_cause ON deliveries (cause, state, message_id) WHERE state = 'dead';
CREATE INDEX deliveries_by_failure ON deliveries (cause, state, failed_at) WHERE cause IS NOT NULL;
CREATE INDEX deliveries_trash ON deliveries (cleared_at) WHERE cleared_at IS NOT NULL;

CREATE TABLE contexts (
    message_id   INTEGER NOT NULL,
    destination  TEXT NOT NULL,
    hidden       TEXT,
    properties   TEXT NOT NULL,
    format       TEXT NOT NULL,
    content_type TEXT NOT NULL,
    metadata     TEXT NOT NULL,
    body         BLOB,
    PRIMARY KEY (message_id, destination)
);

CREATE TABLE edits (
    message_id   INTEGER PRIMARY KEY,
    format       TEXT NOT NULL,
    content_type TEXT NOT NULL,
    body         BLOB NOT NULL
);

CREATE TABLE turns (
    position    INTEGER PRIMARY KEY,
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    order_key   TEXT NOT NULL,
    message_id  INTEGER NOT NULL,
    UNIQUE (message_id, destination)
);
CREATE INDEX turns_by_key ON turns (channel, destination, order_key, position);

CREATE TABLE nodes (
    slot        INTEGER PRIMARY KEY,
    incarnation INTEGER,
    commits     INTEGER NOT NULL,
    low_water   INTEGER NOT NULL,
    last_id     INTEGER NOT NULL,
    seen_at     INTEGER NOT NULL
);

CREATE TABLE counts (
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    slot        INTEGER NOT NULL,
    duplicates  INTEGER NOT NULL,
    dead        INTEGER NOT NULL,
    pending     INTEGER NOT NULL,
    cleared     INTEGER NOT NULL,
    delivered   INTEGER NOT NULL,
    dropped     INTEGER NOT NULL,
    PRIMARY KEY (channel, destination, slot)
) WITHOUT ROWID;

CREATE TABLE causes (
    cause       TEXT NOT NULL,
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    stage       TEXT NOT NULL,
    slot        INTEGER NOT NULL,
    dead        INTEGER NOT NULL,
    retrying    INTEGER NOT NULL,
    PRIMARY KEY (cause, channel, destination, stage, slot)
) WITHOUT ROWID;

CREATE TABLE failure_minutes (
    minute  INTEGER NOT NULL,
    channel TEXT NOT NULL,
    slot    INTEGER NOT NULL,
    died    INTEGER NOT NULL,
    retried INTEGER NOT NULL,
    PRIMARY KEY (minute, channel, slot)
) WITHOUT ROWID;

CREATE TABLE lanes (
    channel     TEXT NOT NULL,
    destination TEXT NOT NULL,
    known_at    INTEGER NOT NULL,
    retain      INTEGER NOT NULL,
    keep_bodies BOOLEAN NOT NULL,
    redacts     BOOLEAN NOT NULL, -- so that a node without the channel knows to show nothing
    paused      BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (channel, destination)
) WITHOUT ROWID;

CREATE TABLE jobs (
    id          INTEGER PRIMARY KEY,
    status      TEXT NOT NULL,
    owner       INTEGER,
    request     TEXT NOT NULL,
    total       INTEGER NOT NULL DEFAULT 0,
    succeeded   INTEGER NOT NULL DEFAULT 0,
    dropped     INTEGER NOT NULL DEFAULT 0,
    failed      INTEGER NOT NULL DEFAULT 0,
    halted_by   TEXT,
    examples    TEXT,
    created_at  INTEGER NOT NULL,
    finished_at INTEGER
);

CREATE TABLE job_items (
    job_id     INTEGER NOT NULL,
    message_id INTEGER NOT NULL,
    PRIMARY KEY (job_id, message_id)
) WITHOUT ROWID;

-- What bills and reports of utilisation are made from. Purging jobs leaves these tables alone.
-- `ended` is the greatest number while a row goes on. A row lasts at most 4 × 8^span seconds; span 7 is anything longer.

-- One row for each attempt that has started.
CREATE TABLE runs (
    journal BIGINT NOT NULL,
    job BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    span BIGINT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    -- An encoded Job, with no more than a bill needs. NULL for one that is older than this table: see `jobs`.
    record BLOB,
    PRIMARY KEY (journal, job, attempt)
);
INSERT INTO runs (journal, job, attempt, span, started, ended)
SELECT journal, job, attempt,
    CASE WHEN ended - started <= 4000 THEN 0 WHEN ended - started <= 32000 THEN 1 WHEN ended - started <= 256000 THEN 2
        WHEN ended - started <= 2048000 THEN 3 WHEN ended - started <= 16384000 THEN 4
        WHEN ended - started <= 131072000 THEN 5 WHEN ended - started <= 1048576000 THEN 6 ELSE 7 END,
    started, CASE WHEN ended < started THEN started ELSE COALESCE(ended, 9223372036854775807) END
FROM jobs WHERE started IS NOT NULL;
CREATE INDEX runs_by_time ON runs (journal, span, started, ended);

-- What was true of a node or a reservation, and when.
CREATE TABLE history (
    journal BIGINT NOT NULL,
    -- 0: a node's NodeSpec, with only its size and pricing. 1: its NodeCondition. 2: a Reservation.
    kind BIGINT NOT NULL,
    name VARCHAR(255) NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT NOT NULL,
    span BIGINT NOT NULL,
    record BLOB NOT NULL,
    PRIMARY KEY (journal, kind, name, started)
);
CREATE INDEX history_by_time ON history (journal, kind, span, started, ended);

-- For each hour since 1970, how long the jobs that later started waited in it, times their CPUs.
CREATE TABLE waits (
    journal BIGINT NOT NULL,
    hours BIGINT NOT NULL,
    cpu_seconds BIGINT NOT NULL,
    PRIMARY KEY (journal, hours)
);

-- A price holds until the product's next. They are the same for every cluster.
CREATE TABLE prices (
    currency VARCHAR(3) NOT NULL,
    sku VARCHAR(128) NOT NULL,
    region VARCHAR(128) NOT NULL,
    spot BIGINT NOT NULL,
    started BIGINT NOT NULL,
    -- The date that its source gave.
    dated BIGINT NOT NULL,
    -- Billionths, for an hour.
    price BIGINT NOT NULL,
    PRIMARY KEY (currency, sku, region, spot, started)
);

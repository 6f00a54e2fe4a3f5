-- Times are milliseconds since 1970. A cluster has one journal, unless its controller has had to begin anew.
CREATE TABLE journals (
    number BIGINT NOT NULL PRIMARY KEY,
    cluster VARCHAR(255) NOT NULL,
    id VARCHAR(255) NOT NULL,
    -- The cursor: every commit up to this position is in the other tables.
    followed BIGINT NOT NULL,
    -- When another journal took its place.
    replaced BIGINT,
    UNIQUE (cluster, id)
);

-- One row for each attempt.
CREATE TABLE jobs (
    journal BIGINT NOT NULL,
    job BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    -- The array's id, or else the job's own.
    family BIGINT NOT NULL,
    -- Its index in the array; -1 outside arrays; 4294967296 for a row that stands for several tasks.
    task BIGINT NOT NULL,
    -- 1 if a later attempt follows.
    superseded BIGINT NOT NULL,
    uid BIGINT NOT NULL,
    gid BIGINT NOT NULL,
    account TEXT,
    qos TEXT,
    partitions TEXT NOT NULL,
    -- The code of a JobState.
    state BIGINT NOT NULL,
    submitted BIGINT NOT NULL,
    eligible BIGINT,
    started BIGINT,
    ended BIGINT,
    -- From submitted to ended is at most 16^span hours; 4 is anything longer, and what has not ended.
    span BIGINT NOT NULL,
    exit_code BIGINT NOT NULL,
    exit_signal BIGINT NOT NULL,
    nodes BIGINT NOT NULL,
    cpus BIGINT NOT NULL,
    megabytes BIGINT NOT NULL,
    -- Over the steps that have ended. The peak is in bytes.
    user_micros BIGINT NOT NULL,
    system_micros BIGINT NOT NULL,
    peak_memory BIGINT NOT NULL,
    step_bytes BIGINT NOT NULL,
    -- An encoded Job, with the steps that are still running.
    record BLOB NOT NULL,
    PRIMARY KEY (journal, job, attempt)
);
CREATE INDEX jobs_by_family ON jobs (journal, family, task, job, attempt);
CREATE INDEX jobs_by_time ON jobs (journal, span, submitted, family, task, job, attempt, ended);
CREATE INDEX jobs_by_user ON jobs (journal, uid, span, submitted, family, task, job, attempt, ended);

-- One row for each step that has ended.
CREATE TABLE steps (
    journal BIGINT NOT NULL,
    job BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    -- Its number; the batch step is -5.
    step BIGINT NOT NULL,
    state BIGINT NOT NULL,
    started BIGINT NOT NULL,
    ended BIGINT,
    exit_code BIGINT NOT NULL,
    exit_signal BIGINT NOT NULL,
    cpus BIGINT NOT NULL,
    user_micros BIGINT NOT NULL,
    system_micros BIGINT NOT NULL,
    peak_memory BIGINT NOT NULL,
    -- An encoded Step.
    record BLOB NOT NULL,
    PRIMARY KEY (journal, job, attempt, step)
);

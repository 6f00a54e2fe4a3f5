-- The audit log: who changed what.
CREATE TABLE audit (
    journal BIGINT NOT NULL,
    -- Counts up within the journal.
    number BIGINT NOT NULL,
    happened BIGINT NOT NULL,
    -- An AuditKind's code.
    kind BIGINT NOT NULL,
    -- NULL where a daemon acted.
    actor BIGINT,
    -- An encoded AuditEntry.
    record BLOB NOT NULL,
    PRIMARY KEY (journal, number)
);
CREATE INDEX audit_by_time ON audit (journal, happened);
-- Over the steps that have ended. NULL where none was measured.
ALTER TABLE jobs ADD COLUMN millijoules BIGINT;

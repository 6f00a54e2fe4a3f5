-- A large description that several rows of `jobs` have: an array's tasks, or a job's later attempts.
CREATE TABLE descriptions (
    journal BIGINT NOT NULL,
    family BIGINT NOT NULL,
    -- The start of the record's SHA-256.
    digest BIGINT NOT NULL,
    -- An encoded JobSpec.
    record BLOB NOT NULL,
    PRIMARY KEY (journal, family, digest)
);
-- The digest and the size of the description, if the row's record leaves it out.
ALTER TABLE jobs ADD COLUMN description BIGINT;
ALTER TABLE jobs ADD COLUMN description_bytes BIGINT;

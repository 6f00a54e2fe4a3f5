-- From the cluster's last settings: 1 if its users see only their own jobs, and for how many seconds its controller
-- remembers a job that is over. NULL while the journal has not said.
ALTER TABLE journals ADD COLUMN hides_jobs BIGINT;
ALTER TABLE journals ADD COLUMN remembers BIGINT;
-- The time of the last fact that was followed.
ALTER TABLE journals ADD COLUMN heard BIGINT;
-- When an archive was last loaded into it.
ALTER TABLE journals ADD COLUMN loaded BIGINT;
-- For a cluster that is known only from archives, the one whose administrator loaded them.
ALTER TABLE journals ADD COLUMN host VARCHAR(255);
-- The CA of the controller that it was last followed from.
ALTER TABLE journals ADD COLUMN authority BLOB;
-- No cluster of format 1 could hide jobs.
UPDATE journals SET hides_jobs = 0;

-- One row a thing worth knowing about a run, as a plain sentence with its figures, largest effect first.
--
-- run      The run's name; for a comparison, its target.
-- kind     divergence, anomaly, wrong_op, straggler, host_bound, exposed_communication, exposed_copies, dominant_op,
--          precision, lost_data, lost_launches, lost_kernels, missing_ranks, unclassified_kernels or unknown_tracks.
-- effect   The part of the run's time that it concerns, from 0 to 1. Wrong numbers count as 1. NULL for a flaw of the
--          capture, which comes last.
-- finding  The sentence.
CREATE VIEW findings AS
-- The catalog gathers these two from the files in sql/findings, and from the user's.
SELECT * FROM (SELECT * FROM stg_run_findings UNION ALL SELECT * FROM stg_other_findings)
ORDER BY effect DESC NULLS LAST, kind NOT IN ('divergence', 'anomaly', 'wrong_op'), run, kind, finding;

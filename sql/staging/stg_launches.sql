-- One row a correlation in a source: the host call that launched device work. Calls can share a correlation, and
-- then the first counts, so that a join never repeats a kernel.
CREATE VIEW stg_launches AS
SELECT run, source_id, correlation, unnest(first_call)
FROM (
    SELECT
        run, source_id, correlation,
        min({launch_ns: start_ns, launch_id: event_id, launch_dur_ns: dur_ns, launch_pid: pid, launch_tid: tid})
            AS first_call
    FROM stg_spans
    WHERE role = 'runtime' AND correlation IS NOT NULL
    GROUP BY run, source_id, correlation
);

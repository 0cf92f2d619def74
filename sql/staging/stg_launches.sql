-- One row a correlation in a source: the host call that launched device work. Calls can share a correlation, and then
-- the first counts, so that a join never repeats a kernel.
CREATE VIEW stg_launches AS
WITH calls AS MATERIALIZED (
    SELECT * FROM stg_spans WHERE role = 'runtime' AND correlation IS NOT NULL
),
shared AS (
    SELECT source_id, correlation, arg_min(event_id, start_ns) AS first_id
    FROM calls
    GROUP BY run, source_id, correlation
    HAVING count(*) > 1
)
SELECT
    run, source_id, correlation, event_id AS launch_id, parent_id AS launch_parent_id, name AS launch,
    start_ns AS launch_ns, dur_ns AS launch_dur_ns, pid AS launch_pid, tid AS launch_tid
FROM calls
LEFT JOIN shared USING (source_id, correlation)
WHERE coalesce(event_id = first_id, true);

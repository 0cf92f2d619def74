-- One row per thread on which autograd runs backward passes, with the thread that called for them and waits meanwhile.
-- The trace does not name that one: it is the process's thread that marks the steps, else the one with most launches.
CREATE VIEW stg_autograd_threads AS
WITH threads AS MATERIALIZED (
    SELECT
        run, source_id, pid, tid,
        coalesce(avg(regexp_matches(name, '^autograd::engine::|Backward\w*$|AccumulateGrad$')::INTEGER)
            FILTER (parent_id IS NULL AND role <> 'runtime') > 0.5, false) AS is_autograd,
        bool_or(starts_with(name, 'ProfilerStep#')) AS marks_steps,
        bool_or(role = 'annotation') AS has_ranges,
        count(*) FILTER (role = 'runtime' AND contains(name, 'Launch')) AS launches, count(*) AS spans
    FROM stg_spans
    WHERE role IN ('operator', 'annotation', 'python', 'runtime')
    GROUP BY ALL
),
callers AS (
    SELECT run, source_id, pid, arg_max(tid, (marks_steps, launches, has_ranges, spans)) AS caller_tid
    FROM threads
    WHERE NOT is_autograd
    GROUP BY ALL
)
SELECT run, source_id, pid AS launch_pid, tid AS launch_tid, caller_tid
FROM threads
JOIN callers USING (run, source_id, pid)
WHERE is_autograd;

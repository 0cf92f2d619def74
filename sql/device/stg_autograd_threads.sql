-- One row per thread on which autograd runs backward passes, with the thread that called backward and waits for them.
-- The trace does not name the caller, so it is taken to be the thread of that process that marks the steps, or else the
-- one with the most launches.
-- Stored per source.
CREATE VIEW stg_autograd_threads AS
WITH names AS (
    SELECT run, source_id, pid, tid, name, any_value(role) AS role, parent_id IS NULL AS is_root, count(*) AS calls
    FROM stg_spans
    WHERE (role IN ('operator', 'annotation', 'python', 'runtime')) IS TRUE
    GROUP BY run, source_id, pid, tid, name, category, is_root
),
threads AS MATERIALIZED (
    SELECT
        run, source_id, pid, tid,
        coalesce(sum(calls * regexp_matches(name, '^autograd::engine::|Backward\w*$|AccumulateGrad$')::INTEGER)
            FILTER (is_outermost) > sum(calls) FILTER (is_outermost) / 2, false) AS is_autograd,
        bool_or(starts_with(name, 'ProfilerStep#')) AS marks_steps,
        bool_or(role = 'annotation') AS has_ranges,
        sum(if(role = 'runtime' AND contains(name, 'Launch'), calls, 0)) AS launches, sum(calls) AS spans
    FROM (SELECT *, is_root AND role <> 'runtime' AS is_outermost FROM names)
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

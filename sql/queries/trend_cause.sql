-- The op whose self time explains a change of $3 ns in step time between two lists of runs, if one explains a quarter.
-- The host waits for a slower kernel, so the device goes first if it explains half.
WITH sides AS (SELECT unnest($1::VARCHAR[]) AS run, false AS is_after UNION ALL SELECT unnest($2::VARCHAR[]), true),
ops AS MATERIALIZED (FROM _run_ops SEMI JOIN sides USING (run) WHERE NOT is_wait),
changes AS (
    SELECT
        place, op,
        (median(coalesce(ns, 0)) FILTER (is_after) - median(coalesce(ns, 0)) FILTER (NOT is_after)) / $3 AS share
    FROM (SELECT DISTINCT place, op FROM ops) CROSS JOIN sides
    LEFT JOIN ops USING (place, op, run)
    GROUP BY place, op
)
SELECT op FROM changes WHERE share >= 0.25
ORDER BY place = 'device' AND share >= 0.5 DESC, share DESC, op
LIMIT 1;

-- The ops whose presence, calls per step or shapes differ from those in the run before, in a list of runs. What differs
-- in many of them depends on the data, and is left out, except for a count that jumps far more than it usually does.
WITH ordered AS (SELECT unnest($1::VARCHAR[]) AS run, generate_subscripts($1::VARCHAR[], 1) AS place),
ops AS MATERIALIZED (
    SELECT ordered.place, op, max(calls) AS calls, max(ns) AS ns, any_value(shapes) AS shapes
    FROM _run_ops JOIN ordered USING (run)
    GROUP BY ordered.place, op
),
present AS (SELECT DISTINCT place FROM ops),
pairs AS (
    SELECT
        place, op, coalesce(earlier.calls, 0) AS earlier_calls, coalesce(later.calls, 0) AS calls,
        greatest(earlier.ns, later.ns) AS ns,
        abs(coalesce(later.calls, 0) - earlier_calls) AS jump,
        earlier.calls IS NULL OR later.calls IS NULL AS comes_or_goes,
        NOT comes_or_goes AND jump >= threshold.recounted_calls() AS is_recounted,
        earlier.shapes <> later.shapes AS is_reshaped,
        list_filter(later.shapes, lambda shape: NOT list_contains(earlier.shapes, shape))[1] AS new_shapes
    FROM ops AS later
    FULL JOIN (SELECT * REPLACE (place + 1 AS place) FROM ops) AS earlier USING (place, op)
    WHERE place IN (FROM present) AND place - 1 IN (FROM present)
),
changed AS (
    SELECT
        *,
        comes_or_goes AND if(
            jump >= threshold.recounted_calls(), count(*) FILTER (comes_or_goes) OVER own <= most,
            -- A rare op can fall outside the recorded steps, so it must change for good, with two runs on each side.
            count(*) FILTER (comes_or_goes) OVER own = 1 AND place BETWEEN 3 AND len($1::VARCHAR[]) - 1
        )
        OR is_recounted AND (
            count(*) FILTER (is_recounted) OVER own <= most
            OR jump > threshold.recounted_jumps() * median(jump) FILTER (is_recounted) OVER own
        ) AS has_other_calls,
        is_reshaped AND count(*) FILTER (is_reshaped) OVER own <= most AS has_other_shapes
    FROM (
        SELECT *, greatest(2, ceil((SELECT count(*) FROM present) * threshold.recounted_share())) AS most FROM pairs
    )
    WHERE comes_or_goes OR is_recounted OR is_reshaped
    WINDOW own AS (PARTITION BY op)
)
SELECT run, op, earlier_calls, calls, has_other_calls, new_shapes
FROM changed JOIN ordered USING (place)
WHERE has_other_calls OR has_other_shapes
ORDER BY place, earlier_calls > 0, ns DESC, op;

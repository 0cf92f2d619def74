-- One row per row of _step_work that took longer than it should: than on the other ranks, for a straggler, or than in
-- the other steps, for a stall. factor brings the step's total back to the usual one. Loaders have a fix of their own.
-- @needs: _step_work
CREATE VIEW _excess AS
WITH judged AS MATERIALIZED (
    SELECT
        *, 'stall' AS fix, hash(source_id, marker) AS peers,
        (source_id, step_id) IN (SELECT (source_id, step_id) FROM _stalled_steps) AS is_slow
    FROM _step_work SEMI JOIN _stalled_steps USING (run, marker)
    -- With gradient accumulation, the optimizer runs in few steps.
    WHERE place = 'host' AND NOT is_optimizer AND NOT is_loader
    UNION ALL
    SELECT *, 'straggler', hash(run, marker, step),
        (run, rank) IN (SELECT (run, rank) FROM stragglers WHERE is_straggler)
    FROM _step_work
    SEMI JOIN (FROM stragglers WHERE is_straggler) USING (run)
    ANTI JOIN pipeline_stages USING (run)
    WHERE NOT is_loader
),
totals AS (
    SELECT fix, peers, place, median(ns) AS usual_total_ns, count(*) AS samples
    FROM (SELECT fix, peers, place, sum(ns) AS ns FROM judged WHERE NOT is_slow
        GROUP BY fix, peers, place, source_id, step_id)
    GROUP BY ALL
),
usual AS (
    SELECT fix, peers, place, key, if(2 * count(*) >= any_value(samples), median(ns), 0) AS usual_ns
    FROM judged JOIN totals USING (fix, peers, place)
    WHERE NOT is_slow
    GROUP BY fix, peers, place, key
),
slow AS (
    SELECT
        * EXCLUDE (usual_ns), coalesce(usual.usual_ns, 0) AS usual_ns,
        greatest(ns - coalesce(usual.usual_ns, 0), 0) AS over_ns,
        over_ns * (sum(ns) OVER own - usual_total_ns) / nullif(sum(over_ns) OVER own, 0) AS part_ns
    FROM judged JOIN totals USING (fix, peers, place) LEFT JOIN usual USING (fix, peers, place, key)
    WHERE is_slow
    WINDOW own AS (PARTITION BY fix, source_id, step_id, place)
)
SELECT
    run, fix, source_id, rank, step_id, step, place, key, name, ns, usual_ns,
    1 - least(part_ns, over_ns) / ns AS factor,
    -- A slow host costs time only while its device is idle.
    least(part_ns, over_ns, if(place = 'host', idle_ns, NULL)) AS excess_ns
FROM slow
WHERE part_ns > 0
-- A rank that is late mostly in the steps in which it stalls is no straggler as well.
QUALIFY fix = 'stall'
    OR sum(if((source_id, step_id) IN (SELECT (source_id, step_id) FROM _stalled_steps), -1, 1) * excess_ns)
        OVER (PARTITION BY run, rank, fix) >= 0;

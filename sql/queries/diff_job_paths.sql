-- How the time per step on the critical path of the whole job changed, by place and op. An op has a rank if most of its
-- time is there, in the run where it takes longer. There are no rows unless both runs' ranks wait for each other.
WITH counted AS (
    FROM _advised_steps SEMI JOIN (FROM steps WHERE batch IS NOT DISTINCT FROM $4) USING (source_id, step_id)
    WHERE run IN ($1, $2) AND marker = $3
),
by_rank AS (
    SELECT
        path.run, rank, if(work.event_id IS NOT NULL OR path.kind IN ('gap', 'unknown'), 'device', 'host') AS place,
        coalesce(op, path.name) AS op,
        sum(dur_ns) / (SELECT count(DISTINCT step) FROM counted WHERE counted.run = path.run) AS ns
    FROM (FROM _job_path SEMI JOIN counted USING (source_id, marker, step)) AS path
    LEFT JOIN (SELECT source_id, event_id, op FROM device_work WHERE run IN ($1, $2)) AS work
        USING (source_id, event_id)
    GROUP BY 1, 2, 3, 4
),
by_op AS (
    SELECT run, place, op, sum(ns) AS ns, if(2 * max(ns) > sum(ns), arg_max(rank, ns), NULL) AS rank
    FROM by_rank
    GROUP BY run, place, op
)
SELECT place, op, sum(if(run = $2, ns, -ns)) AS change_ns, arg_max_null(rank, ns) AS rank
FROM by_op
WHERE (SELECT count(DISTINCT run) FROM by_op) = 2
GROUP BY place, op
ORDER BY abs(change_ns) DESC, op;

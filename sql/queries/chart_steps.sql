-- What each step's critical path spent its time on. The few ranges or kernels that stand out have parts of their own.
-- Of
-- many steps, these are the 30 slowest and an even sample.
WITH counted AS (
    SELECT run, source_id, marker, step, step_ns, batch
    FROM _advised_steps JOIN (SELECT source_id, step_id, batch FROM steps) USING (source_id, step_id)
    WHERE {chosen}
),
of_one_kind AS (
    FROM (SELECT *, sum(step_ns) OVER (PARTITION BY run, marker, batch) AS kind_ns FROM counted)
    QUALIFY rank() OVER (PARTITION BY run ORDER BY kind_ns DESC, marker, batch) = 1
),
picked AS MATERIALIZED (
    SELECT
        run, marker, step, count(*) AS copies, avg(step_ns) AS mean_ns, median(mean_ns) OVER own AS usual_ns,
        count(*) OVER own AS total
    FROM of_one_kind
    GROUP BY run, marker, step
    WINDOW own AS (PARTITION BY run)
    QUALIFY total > 1 AND (row_number() OVER (own ORDER BY mean_ns DESC, step) <= 30
        OR (row_number() OVER (own ORDER BY step) - 1) % ceil(total / 40) = 0)
),
spent AS MATERIALIZED (
    SELECT
        run, step, kind, name, usual_ns, total,
        -- A job has one path if its ranks wait for each other, and otherwise one for each rank.
        sum(dur_ns) / if(run IN (SELECT run FROM _job_path), 1, copies) AS ns
    FROM (FROM job_critical_path WHERE {chosen})
    SEMI JOIN of_one_kind USING (source_id, marker, step)
    JOIN picked USING (run, marker, step)
    GROUP BY run, step, kind, name, usual_ns, total, copies
),
named AS (
    SELECT run, kind, name, true AS is_named,
        greatest(max(ns) - if(count(*) < steps, 0, min(ns)), if(kind = 'host', sum(ns) / steps / 2, 0)) AS weight_ns
    FROM spent JOIN (SELECT run, count(*) AS steps FROM picked GROUP BY run) USING (run)
    WHERE name IS NOT NULL
    GROUP BY run, kind, name, steps, usual_ns
    QUALIFY weight_ns > 0.08 * usual_ns AND row_number() OVER (PARTITION BY run ORDER BY weight_ns DESC, name) <= 4
)
SELECT
    run, step, kind, if(is_named, name, NULL) AS part, sum(ns) AS part_ns,
    sum(sum(ns)) OVER (PARTITION BY run, step) AS step_ns, step_ns > 1.2 * usual_ns AS is_slow, total
FROM spent LEFT JOIN named USING (run, kind, name)
GROUP BY run, step, kind, part, usual_ns, total
ORDER BY run, step, part NULLS FIRST, kind;

-- The ranks to draw of each run's typical or slowest step. Of many they are the culprits, the one that has most of the
-- critical path, and a typical one. shift_ns places each on one axis.
WITH timed AS (
    SELECT
        parts.run, parts.source_id, rank, parts.marker, parts.step, from_ns, until_ns, batch,
        coalesce(time_ns, step_ns) AS time_ns
    FROM _advised_steps AS parts
    LEFT JOIN (SELECT source_id, marker, start_ns + e2e_ns AS until_ns, time_ns, batch FROM iterations)
        USING (source_id, marker, until_ns)
    JOIN (SELECT source_id, rank FROM raw_sources) USING (source_id)
    WHERE {chosen}
),
numbered AS (
    SELECT
        run, marker, batch, step, median(time_ns) AS usual_ns, max(time_ns) AS most_ns, count(*) AS copies,
        median(usual_ns) OVER kind AS median_ns, median(most_ns) OVER kind AS median_most_ns,
        sum(usual_ns) OVER kind AS kind_ns
    FROM timed
    GROUP BY run, marker, batch, step
    WINDOW kind AS (PARTITION BY run, marker, batch)
),
-- Of a server's kinds and sizes of step, the one that takes most of the time.
picked AS (
    SELECT run, marker, step, usual_ns FROM numbered
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY kind_ns DESC, marker, batch,
        if({is_slowest}, -most_ns, 0), copies DESC, abs(usual_ns - median_ns), step) = 1
        AND (NOT {is_slowest} OR most_ns > 1.05 * median_most_ns)
),
ranks AS (
    SELECT timed.*, usual_ns, coalesce(rank IN culprits, false) AS is_culprit, coalesce(path_ns, 0) AS path_ns
    FROM timed
    JOIN picked ON picked.run = timed.run AND (picked.marker, picked.step) IS NOT DISTINCT FROM (timed.marker,
        timed.step)
    LEFT JOIN (SELECT run, flatten(list(culprit_ranks)) AS culprits FROM findings WHERE {chosen} GROUP BY run) AS found
        ON found.run = timed.run
    LEFT JOIN (SELECT source_id, step, sum(dur_ns) AS path_ns FROM _job_path WHERE {chosen} GROUP BY ALL) AS path
        ON path.source_id = timed.source_id AND path.step IS NOT DISTINCT FROM timed.step
    QUALIFY row_number() OVER (PARTITION BY timed.run, rank ORDER BY abs(time_ns - usual_ns), from_ns) = 1
),
shown AS (
    SELECT ranks.*, from_ns - coalesce(offset_ns, 0) AS aligned_ns, count(*) OVER own AS ranks
    FROM ranks LEFT JOIN (SELECT source_id, offset_ns FROM clock_offsets WHERE {chosen}) USING (source_id)
    WINDOW own AS (PARTITION BY run)
    QUALIFY count(*) OVER own <= 4
        OR (is_culprit AND row_number() OVER (own ORDER BY is_culprit DESC, path_ns DESC, ranks.rank) <= 3)
        OR row_number() OVER (own ORDER BY path_ns DESC, time_ns DESC, ranks.rank) = 1
        OR row_number() OVER (own ORDER BY is_culprit, path_ns > 0, abs(time_ns - usual_ns), ranks.rank) = 1
),
shifted AS (
    SELECT
        *,
        -- Clocks that are further apart than a step cannot be the same.
        if(max(aligned_ns) OVER own - min(aligned_ns) OVER own > max(until_ns - from_ns) OVER own, 0,
            aligned_ns - min(aligned_ns) OVER own) AS shift_ns
    FROM shown
    WINDOW own AS (PARTITION BY run)
)
SELECT
    run, source_id, rank, marker, step, from_ns, until_ns, shift_ns,
    max(shift_ns + until_ns - from_ns) OVER (PARTITION BY run) AS span_ns, count(*) OVER (PARTITION BY run) AS shown,
    ranks, is_culprit
FROM shifted
ORDER BY run, rank;

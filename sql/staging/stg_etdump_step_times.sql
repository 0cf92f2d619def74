-- One row a run and ExecuTorch kernel or delegate call, in the columns of step_op_times. An op is averaged over the
-- inferences of its own method, and over the warm ones if there are any.
CREATE VIEW stg_etdump_step_times AS
WITH inferences AS MATERIALIZED (
    SELECT DISTINCT run, source_id, block, marker FROM stg_etdump_iterations
    QUALIFY NOT coalesce(is_cold, false) OR bool_and(coalesce(is_cold, false)) OVER (PARTITION BY run, marker)
),
by_inference AS (
    SELECT run, marker, op, count(*) AS calls, sum(dur_ns)::DOUBLE AS ns
    FROM stg_etdump_calls
    JOIN inferences USING (run, source_id, block)
    GROUP BY run, marker, op, source_id, block
),
by_method AS (
    SELECT run, op, steps, sum(calls) AS calls, sum(ns) AS total, sum(ns * ns) AS squares
    FROM by_inference
    JOIN (SELECT run, marker, count(*) AS steps FROM inferences GROUP BY ALL) USING (run, marker)
    GROUP BY run, marker, op, steps
),
by_op AS (
    SELECT run, op, sum(steps)::BIGINT AS steps, sum(calls) AS calls, sum(total) AS total, sum(squares) AS squares
    FROM by_method
    GROUP BY ALL
)
SELECT
    run, 'host' AS place, op, steps, calls / steps AS calls_per_step, total / steps AS mean_ns,
    CASE WHEN steps > 1 AND total IS NOT NULL THEN sqrt(greatest(squares - total * total / steps, 0) / (steps - 1)) END
        AS stddev_ns,
    NULL::DOUBLE AS mean_cycles
FROM by_op;

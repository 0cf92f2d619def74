-- One row per source whose spans are a job's host and device work, whatever its format.
--
-- run           The run's name.
-- source_id     Joins to sources.
-- rank          The source's rank.
-- has_steps     Whether it has marked steps.
-- is_start_up   Whether it shows the job's start-up, and the run has a trace of its work too. Servers warm up and
--               capture their graphs with the device mostly idle, which says nothing of how they serve.
-- is_steady     Whether rankings and findings count it. They leave out start-up and, if a server marks its steps, a
--               trace without any.
-- has_clashing_rank  Whether its rank was assumed, and is also that of a trace from another host.
-- @stored: run
-- @needs: _traces
CREATE VIEW timelines AS
WITH traces AS (
    SELECT
        run, source_id, rank, is_serving, is_serving IS NOT NULL AS has_steps,
        CASE
            WHEN is_named_capture THEN bool_or(NOT is_named_capture) OVER (PARTITION BY run)
            WHEN captures_graphs THEN bool_or(is_plain AND rank IS NULL) OVER (PARTITION BY run)
                OR if(rank IS NULL, bool_or(is_plain) OVER (PARTITION BY run),
                    bool_or(is_plain) OVER (PARTITION BY run, rank))
            ELSE false
        END AS is_start_up,
        rank IS NOT NULL AND run IN (SELECT run FROM raw_diagnostics WHERE code = 'assumed_rank')
            AND count(DISTINCT host) OVER (PARTITION BY run, rank) > 1 AS has_clashing_rank
    FROM (SELECT *, NOT (captures_graphs OR is_named_capture) AS is_plain FROM _traces)
    LEFT JOIN (SELECT source_id, bool_or(is_serving) AS is_serving FROM steps GROUP BY ALL) USING (source_id)
)
SELECT
    run, source_id, rank, has_steps, is_start_up,
    NOT is_start_up AND (has_steps OR bool_or(is_serving AND NOT is_start_up) OVER (PARTITION BY run) IS NOT true)
        AS is_steady,
    has_clashing_rank
FROM traces;

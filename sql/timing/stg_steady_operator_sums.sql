-- One row per source, op of stg_named_work, input shapes, module and kernel, with its device work in the steady state.
-- A call that launched several kernels counts in the row of the first.
-- Stored per source.
-- Only with device work.
CREATE VIEW stg_steady_operator_sums AS
WITH steady AS (
    SELECT source_id, event_id FROM stg_steady_work WHERE NOT is_queued_before AND coalesce(launch_ns >= since_ns, true)
),
firsts AS (
    SELECT source_id, min(event_id) AS event_id, true AS opens_call
    FROM stg_work_operators SEMI JOIN steady USING (source_id, event_id)
    WHERE operator_id IS NOT NULL
    GROUP BY source_id, operator_id
)
SELECT
    run, source_id, op, known_operator AS operator, input_shapes, module, family, kernel,
    count(*) FILTER (opens_call OR call_id = event_id) AS calls, sum(dur_ns)::BIGINT AS ns
FROM stg_named_work
SEMI JOIN steady USING (source_id, event_id)
LEFT JOIN firsts USING (source_id, event_id)
GROUP BY ALL;

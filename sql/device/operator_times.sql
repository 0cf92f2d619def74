-- One row per run, operator and input shapes, over all ranks and steps. Device time goes to the innermost operator
-- only: to aten::addmm, and not to the aten::linear around it. An operator in a graph has a call for each replay, and
-- no host time. Start-up traces are left out.
--
-- run           The run's name.
-- operator      The operator's name.
-- input_shapes  As in kernels.
-- input_types   As in kernels.
-- calls         How often it ran.
-- total_ns      Its summed time on the host, including everything that it called.
-- self_ns       Its self time: total_ns minus the spans directly inside it.
-- kernels       How many kernels, copies and fills it launched.
-- device_ns     Their summed time; NULL if there were none.
CREATE VIEW operator_times AS
-- One number stands for each span, to bound the joins' memory.
WITH launched AS (
    SELECT hash(concat(source_id, operator_id)) AS span_key, count(*) AS kernels, sum(dur_ns)::BIGINT AS device_ns
    FROM device_work
    GROUP BY ALL
),
operators AS (
    SELECT hash(concat(source_id, event_id)) AS span_key, name, dur_ns, self_ns
    FROM spans ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id)
    WHERE role = 'operator'
),
parts AS (
    SELECT
        run, name AS operator, input_shapes, input_types, count(*) AS calls, sum(dur_ns) AS total_ns,
        sum(self_ns) AS self_ns, sum(kernels) AS kernels, sum(device_ns) AS device_ns
    FROM (SELECT *, hash(concat(source_id, event_id)) AS span_key FROM _span_inputs)
    JOIN operators USING (span_key)
    LEFT JOIN launched USING (span_key)
    GROUP BY ALL
    UNION ALL
    SELECT
        run, operator, input_shapes, input_types, count(DISTINCT (source_id, coalesce(call_id, event_id))), 0, 0,
        count(*),
        sum(dur_ns)
    FROM (FROM device_work WHERE is_replayed AND operator IS NOT NULL AND operator_id IS NULL)
    ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id)
    LEFT JOIN _signatures USING (source_id, signature)
    GROUP BY ALL
)
SELECT
    run, operator, input_shapes, input_types, sum(COLUMNS('^(calls|total_ns|self_ns)$'))::BIGINT,
    coalesce(sum(kernels), 0)::BIGINT AS kernels, sum(device_ns)::BIGINT AS device_ns
FROM parts
GROUP BY run, operator, input_shapes, input_types
ORDER BY run, device_ns DESC NULLS LAST, self_ns DESC;

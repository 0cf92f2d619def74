-- One row per source, step, op of device_work, inputs, module and kernel, with its device work. A call that launched
-- several kernels counts in the row of the first.
-- @stored: source
CREATE VIEW _operator_sums AS
SELECT
    run, source_id, step_id, is_ranked, op, is_operator, if(is_operator, signature, NULL) AS signature, module, family,
    name AS kernel, is_replayed, has_inferred_operator AS is_inferred, graph_tokens,
    count(*) FILTER (coalesce(event_id = first_id, true)) AS calls, sum(own_ns)::BIGINT AS ns
FROM (SELECT *, call_id IS NOT NULL AS is_operator FROM device_work)
LEFT JOIN (
    SELECT source_id, call_id, is_ranked, min(event_id) AS first_id
    FROM device_work WHERE call_id IS NOT NULL GROUP BY ALL HAVING count(*) > 1
) USING (source_id, call_id, is_ranked)
GROUP BY ALL;

-- One row per source, step and kind of call of an operator with shapes, with the cost of one call and the time of all.
-- They are the calls that launched device work, or the products of a trace without any.
-- @stored: source
-- @needs: stg_operator_costs
CREATE VIEW _operator_costs AS
WITH launched AS (
    SELECT
        source_id, signature, 'device' AS place,
        min(step_id) AS step_id, min(device) AS device, sum(own_ns)::BIGINT AS time_ns,
        sum(own_ns) FILTER (kind = 'compute')::BIGINT AS kernel_ns,
        arg_max(family, (own_ns, event_id)) AS family,
        bool_or(family IN ('gemm', 'convolution', 'attention', 'unknown')) AS does_arithmetic,
        bool_or(name IN (SELECT name FROM stg_kernel_names WHERE is_tf32)) AS is_tf32,
        bool_or(kind = 'copy' AND direction IS DISTINCT FROM 'DtoD') AS leaves_device
    FROM device_work SEMI JOIN stg_operator_costs USING (source_id, signature)
    GROUP BY source_id, coalesce(operator_id::UBIGINT, call_id), signature
),
calls AS (
    SELECT * FROM launched
    UNION ALL BY NAME
    SELECT source_id, signature, 'host' AS place, dur_ns AS time_ns, true AS does_arithmetic FROM stg_host_products
)
SELECT
    source_id, signature, operator, place, step_id, device_name, processors,
    -- An operator that launches only a copy or a fill leaves the arithmetic to one inside it, which counts it.
    counted_family IS NOT NULL AND does_arithmetic AS is_counted,
    if(is_counted, counted_family, family) AS family,
    if(is_counted AND is_tf32 AND dtype = 'float32', 'tfloat32', dtype) AS dtype,
    if(is_counted, flops, NULL) AS flops,
    -- A copy to or from the host is limited by the link, and is in copies.
    if(is_counted OR counted_family IS NULL AND NOT leaves_device, size_bytes, NULL) AS size_bytes,
    calls, time_ns, kernel_ns
FROM (
    SELECT * EXCLUDE (time_ns, kernel_ns), count(*) AS calls, sum(time_ns)::BIGINT AS time_ns,
        sum(kernel_ns)::BIGINT AS kernel_ns
    FROM calls GROUP BY ALL
)
JOIN stg_operator_costs USING (source_id, signature)
LEFT JOIN stg_devices USING (source_id, device);

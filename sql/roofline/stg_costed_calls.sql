-- One row per call of an operator with shapes that launched device work, or of stg_host_products, with its cost and
-- time.
CREATE VIEW stg_costed_calls AS
WITH launched AS (
    SELECT
        run, source_id, operator_id, signature, 'device' AS place,
        min(marker_id) AS marker_id, min(device) AS device, sum(dur_ns)::BIGINT AS time_ns,
        sum(dur_ns) FILTER (kind = 'compute')::BIGINT AS kernel_ns,
        arg_max(family, (dur_ns, event_id)) AS family,
        bool_or(family IN ('gemm', 'convolution', 'attention', 'unknown')) AS does_arithmetic,
        bool_or(is_tf32) AS is_tf32, bool_or(leaves_device) AS leaves_device
    FROM (
        SELECT
            run, source_id, event_id, marker_id, device, dur_ns, kind, family, rule_is_tf32(name) AS is_tf32,
            kind = 'copy' AND NOT contains(name, 'DtoD') AS leaves_device
        FROM stg_launched_work
    )
    JOIN (SELECT source_id, event_id, operator_id, signature FROM stg_work_operators WHERE signature IS NOT NULL)
        USING (source_id, event_id)
    GROUP BY run, source_id, operator_id, signature
),
calls AS (
    SELECT * FROM launched
    UNION ALL BY NAME
    SELECT run, source_id, operator_id, signature, 'host' AS place, dur_ns AS time_ns, true AS does_arithmetic
    FROM stg_host_products
)
SELECT
    run, source_id, operator_id, signature, place, marker_id, device, time_ns, kernel_ns,
    -- An operator that launches only a copy or a fill leaves the arithmetic to one inside it, which counts it.
    counted_family IS NOT NULL AND does_arithmetic AS is_counted,
    if(is_counted, counted_family, family) AS family,
    if(is_counted AND is_tf32 AND dtype = 'float32', 'tfloat32', dtype) AS dtype,
    if(is_counted, flops, NULL) AS flops,
    -- A copy to or from the host is limited by the link, and is in copies.
    if(is_counted OR counted_family IS NULL AND NOT leaves_device, size_bytes, NULL) AS size_bytes
FROM calls
JOIN stg_operator_costs USING (run, source_id, signature);

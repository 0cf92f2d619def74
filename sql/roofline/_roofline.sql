-- One row per row of roofline, with the signatures of its calls and its device's SMs or compute units.
-- @stored: run
-- @needs: _operator_costs
CREATE VIEW _roofline AS
WITH sums AS (
    SELECT
        run, operator, input_shapes, input_types, place, device_name, processors, dtype, flops, size_bytes, is_counted,
        arg_max(family, (time_ns, family)) AS family, list(DISTINCT signature ORDER BY signature) AS signatures,
        any_value(shapes) AS shapes, sum(calls)::BIGINT AS calls, sum(time_ns)::BIGINT AS time_ns
    FROM (
        SELECT * EXCLUDE (step_id, calls, time_ns, kernel_ns), sum(calls) AS calls, sum(time_ns) AS time_ns
        FROM _operator_costs
        WHERE family IS DISTINCT FROM 'communication'
        GROUP BY ALL
    )
    JOIN _signatures USING (source_id, signature)
    JOIN (SELECT run, source_id FROM timelines WHERE NOT is_start_up) USING (source_id)
    GROUP BY ALL
),
rates AS (
    SELECT
        *,
        flops * calls / nullif(time_ns, 0) / 1000 AS tflop_s,
        size_bytes::DOUBLE * calls / nullif(time_ns, 0) AS gb_s,
        -- The rules are slow to plan, so they are asked once.
        list_transform([dtype, 'float16', 'tfloat32'], lambda type:
            if(place = 'device' AND is_counted, rule_peak_tflop_s(coalesce(device_name, ''), processors, type), NULL))
            AS peaks,
        if(place = 'device', rule_peak_gb_s(coalesce(device_name, ''), processors), NULL) AS peak_gb_s
    FROM sums
),
shares AS (
    SELECT
        *,
        peaks[1] AS peak_tflop_s, tflop_s / peak_tflop_s AS compute_share, gb_s / peak_gb_s AS memory_share,
        -- An arithmetic op needs both peaks to be known, since the unknown one may be the closer limit.
        CASE WHEN NOT is_counted THEN memory_share WHEN compute_share + memory_share IS NOT NULL
            THEN greatest(compute_share, memory_share) END AS nearer_share
    FROM rates
)
SELECT
    run, operator, input_shapes, input_types, family, dtype, place, calls, flops, size_bytes,
    flops / nullif(size_bytes, 0) AS flops_per_byte,
    if(place = 'device', time_ns, NULL) AS device_ns, time_ns, tflop_s, gb_s, device_name, peak_tflop_s, peak_gb_s,
    if(nearer_share <= 1, nearer_share, NULL) AS peak_share,
    CASE nearer_share WHEN compute_share THEN 'compute' WHEN memory_share THEN 'memory' END AS bound,
    greatest(compute_share, memory_share) > 1 AS is_above_peak, signatures, shapes,
    processors, peaks[2] AS half_tflop_s, peaks[3] AS tf32_tflop_s
FROM shares;

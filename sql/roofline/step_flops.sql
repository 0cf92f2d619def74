-- One row per step that launched compute kernels, with the FLOPs of its matrix products, convolutions and attention.
-- The figures are lower bounds: kernels without recorded shapes, as in an unmatched graph or compiled code, add no
-- FLOPs.
--
-- run             The run's name.
-- source_id       Joins to sources.
-- rank            The source's rank.
-- marker          As in iterations.
-- step            As in iterations.
-- flops           The FLOPs that could be counted; NULL if none could.
-- time_ns         The step's time, as in iterations.
-- tflop_s         flops divided by time_ns (1 TFLOP = 1e12).
-- kernel_ns       The summed time of the step's compute kernels.
-- covered_share   The share of kernel_ns whose FLOPs were counted, from 0 to 1.
-- kernel_tflop_s  flops divided by the time of the kernels whose FLOPs were counted.
CREATE VIEW step_flops AS
WITH launched AS (
    SELECT run, source_id, step_id, sum(ns)::BIGINT AS kernel_ns
    FROM _operator_sums
    WHERE family NOT IN ('communication', 'copy', 'fill')
    GROUP BY ALL
),
counted AS (
    SELECT source_id, step_id, sum(flops * calls) AS flops, sum(kernel_ns) AS covered_ns
    FROM _operator_costs
    WHERE flops IS NOT NULL
    GROUP BY ALL
)
SELECT
    run, source_id, rank, marker, step, flops, time_ns,
    flops / nullif(time_ns, 0) / 1000 AS tflop_s,
    kernel_ns,
    coalesce(covered_ns, 0) / nullif(kernel_ns, 0) AS covered_share,
    flops / nullif(covered_ns, 0) / 1000 AS kernel_tflop_s
FROM launched
JOIN (SELECT source_id, step_id, marker, step, start_ns FROM steps) USING (source_id, step_id)
JOIN iterations USING (run, source_id, marker, step, start_ns)
LEFT JOIN counted USING (source_id, step_id)
ORDER BY run, rank, source_id, start_ns;

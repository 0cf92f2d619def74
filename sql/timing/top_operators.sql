-- One row per run, operator and input shapes, with the device work that it launched, filtered as in top_ops.
-- Communication, unmatched kernels of a graph and work with no operator have one row per kernel name instead. The
-- terminal summary ranks ops by this view.
--
-- run           The run's name.
-- op            The operator's name, else the kernel's.
-- operator      The innermost operator around the launch; NULL in a kernel's row.
-- input_shapes  As in kernels; needs record_shapes.
-- shapes        The shapes of its tensor inputs, in short form: [512, 141x512].
-- module        The module in which it spent the most time, as in kernels; needs with_stack or tracemill.capture.
-- modules       In how many modules it ran.
-- family        The family of the kernel in the next column, as in kernels.
-- kernel        The full name of the kernel in which it spent the most time.
-- calls         How many calls of the operator launched work; in a kernel's row, how often the kernel ran.
-- device_ns     The summed time of that work, over all ranks and steps.
-- share         Its share of the run's device work, from 0 to 1.
-- @stored: run
-- @needs: _operator_sums
CREATE VIEW top_operators AS
WITH sums AS (
    SELECT
        run, op, if(is_operator, op, NULL) AS operator, input_shapes, shapes, module, family, kernel,
        sum(calls) AS calls, sum(ns) AS ns
    FROM _operator_sums
    SEMI JOIN (FROM timelines WHERE is_steady) USING (source_id)
    LEFT JOIN _signatures USING (source_id, signature)
    WHERE is_ranked
    GROUP BY ALL
),
parts AS (
    SELECT
        *,
        sum(ns) OVER (PARTITION BY run, op, input_shapes, module) AS module_ns,
        sum(ns) OVER (PARTITION BY run, op, input_shapes, kernel) AS kernel_ns
    FROM sums
)
SELECT
    run, op, operator, input_shapes, shapes,
    arg_max(module, (module_ns, module)) AS module, count(DISTINCT module) AS modules,
    arg_max(family, (kernel_ns, kernel, family)) AS family, arg_max(kernel, (kernel_ns, kernel)) AS kernel,
    sum(calls)::BIGINT AS calls, sum(ns)::BIGINT AS device_ns,
    sum(ns) / nullif(sum(sum(ns)) OVER (PARTITION BY run), 0) AS share
FROM parts
GROUP BY run, op, operator, input_shapes, shapes
ORDER BY run, share DESC, op, input_shapes;

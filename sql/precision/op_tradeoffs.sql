-- One row an op that has both a time and an error: what its precision buys, and what it costs. Ops that add much
-- noise and save little time are the ones to put back to higher precision, which costs about saved_ns each. A tensor
-- finds its time by the node that made it, else by its name, else by its module, as in module_times.
--
-- reference_run     The run that is taken to be right.
-- target_run        The run under test.
-- op                As in op_precision.
-- module            The PyTorch module path, where one is known.
-- timed_op          The op of op_times that it was joined to: a whole delegate call, if it is that call's output.
-- time_share        Its part of the target's op time, from 0 to 1.
-- target_ns         Its mean time in one inference or step of the target's timing run. For ExecuTorch's host ops
--                   that is of the warm inferences or, if one of the runs has none, of the cold ones.
-- reference_ns      The same for the reference; NULL if that has no time for it.
-- saved_ns          reference_ns - target_ns. Ops that only quantise or dequantise have their own times, in op_times.
-- target_cycles     Its mean cycles, on an NPU.
-- reference_cycles  The same for the reference.
-- saved_cycles      reference_cycles - target_cycles.
-- sqnr_db           Its worst SQNR over the steps and ranks.
-- added_error_db    As in op_precision: the mean over the steps and ranks. NULL if the order is unknown.
-- added_noise       Likewise. The rows are ordered by it.
CREATE VIEW op_tradeoffs AS
WITH errors AS (
    SELECT
        reference_run, target_run, op, any_value(module) AS module, any_value(target_name) AS target_name,
        min(sqnr_db) AS sqnr_db, avg(added_error_db) AS added_error_db, avg(added_noise) AS added_noise
    FROM op_precision
    WHERE status = 'compared'
    GROUP BY ALL
),
nodes AS (
    SELECT
        run, name, any_value([alias[6:] FOR alias IN aliases IF starts_with(alias, 'node:')]) AS nodes,
        any_value('nn.Module: ' || coalesce(module, name)) FILTER (coalesce(role, 'output') = 'output') AS module_range
    FROM raw_tensors
    GROUP BY ALL
),
-- Each side tries its own name and nodes first, then its partner's.
candidates AS (
    SELECT reference_run, target_run, op, side, timing_run, unnest(names) AS name, generate_subscripts(names, 1) AS choice
    FROM (
        SELECT
            reference_run, target_run, op,
            unnest(['reference', 'target']) AS side,
            unnest([
                coalesce(options ->> 'reference_timing', reference_run), coalesce(options ->> 'target_timing', target_run)
            ]) AS timing_run,
            unnest([
                list_concat([op], own.nodes, [target_name], theirs.nodes, [own.module_range]),
                list_concat([target_name], theirs.nodes, [op], own.nodes, [theirs.module_range])
            ]) AS names
        FROM errors
        JOIN raw_comparisons USING (reference_run, target_run)
        LEFT JOIN nodes AS own ON own.run = reference_run AND own.name = op
        LEFT JOIN nodes AS theirs ON theirs.run = target_run AND theirs.name = target_name
    )
),
timed AS (
    SELECT *, count(*) OVER (PARTITION BY run, sanitised) = 1 AS is_unambiguous FROM stg_timed_ops
),
times AS (
    SELECT
        reference_run, target_run, op, side, timed_op, module AS timed_module, time_ns, warm_ns, cold_ns, time_cycles,
        share, is_region
    FROM candidates
    JOIN timed ON run = timing_run AND sanitised = trim(regexp_replace(name, '[^\pL\pN]+', '_', 'g'), '_')
    WHERE timed_op = name OR is_unambiguous
    QUALIFY row_number() OVER (PARTITION BY reference_run, target_run, op, side ORDER BY timed_op <> name, choice) = 1
)
SELECT
    errors.reference_run, errors.target_run, errors.op,
    coalesce(errors.module, target.timed_module) AS module,
    target.timed_op,
    target.share AS time_share,
    CASE WHEN reference.warm_ns + target.warm_ns IS NULL AND reference.cold_ns + target.cold_ns IS NOT NULL
        THEN target.cold_ns ELSE coalesce(target.warm_ns, target.time_ns)
    END AS target_ns,
    CASE WHEN reference.warm_ns + target.warm_ns IS NULL AND reference.cold_ns + target.cold_ns IS NOT NULL
        THEN reference.cold_ns ELSE coalesce(reference.warm_ns, reference.time_ns)
    END AS reference_ns,
    reference_ns - target_ns AS saved_ns,
    target.time_cycles AS target_cycles,
    reference.time_cycles AS reference_cycles,
    reference.time_cycles - target.time_cycles AS saved_cycles,
    sqnr_db, added_error_db, added_noise
FROM errors
JOIN (SELECT * FROM times WHERE side = 'target') AS target USING (reference_run, target_run, op)
LEFT JOIN (SELECT * FROM times WHERE side = 'reference') AS reference
    ON reference.reference_run = errors.reference_run AND reference.target_run = errors.target_run
    AND reference.op = errors.op
    -- A whole delegate's time is not to be held against that of its last node.
    AND (reference.timed_op = target.timed_op OR NOT (reference.is_region OR target.is_region))
ORDER BY errors.reference_run, errors.target_run, added_noise DESC NULLS LAST, sqnr_db, errors.op;

-- One row a run and op whose time can be set beside a tensor's error, with its mean time in one inference.
CREATE VIEW stg_timed_ops AS
SELECT *, trim(regexp_replace(timed_op, '[^\pL\pN]+', '_', 'g'), '_') AS sanitised
FROM (
    SELECT
        run, op AS timed_op, module,
        total_ns / calls AS time_ns,
        total_cycles / calls AS time_cycles,
        share,
        coalesce(op_type = 'DELEGATE_CALL', false) AS is_region,
        warm_ns, cold_ns
    FROM op_times
    LEFT JOIN (
        SELECT
            run, place, op,
            any_value(mean_ns / calls_per_step) FILTER (selection = 'warm') AS warm_ns,
            any_value(mean_ns / calls_per_step) FILTER (selection = 'cold') AS cold_ns
        FROM stg_etdump_step_times
        GROUP BY ALL
    ) USING (run, place, op)
    WHERE NOT starts_with(op, 'nn.Module: ')
    -- A node that was handed to a device is timed there.
    QUALIFY row_number() OVER (PARTITION BY run, op ORDER BY place = 'device' DESC) = 1
    UNION ALL
    SELECT run, 'nn.Module: ' || module, module, time_ns, NULL, share, false, NULL, NULL FROM module_times
);

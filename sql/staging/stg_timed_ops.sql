-- One row a run and op whose time can be set beside a tensor's error, with its mean time in one inference.
CREATE VIEW stg_timed_ops AS
SELECT *, trim(regexp_replace(timed_op, '[^\pL\pN]+', '_', 'g'), '_') AS sanitised
FROM (
    SELECT
        run, op AS timed_op, module,
        total_ns / calls AS time_ns,
        total_cycles / calls AS time_cycles,
        share,
        coalesce(op_type = 'DELEGATE_CALL', false) AS is_region
    FROM op_times
    WHERE NOT starts_with(op, 'nn.Module: ')
    -- A node that was handed to a device is timed there.
    QUALIFY row_number() OVER (PARTITION BY run, op ORDER BY place = 'device' DESC) = 1
    UNION ALL
    SELECT run, 'nn.Module: ' || module, module, time_ns, NULL, share, false FROM module_times
);

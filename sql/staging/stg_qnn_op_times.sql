-- One row a run and QNN op, in the columns of op_times.
CREATE VIEW stg_qnn_op_times AS
SELECT
    run, 'device' AS place, op, min(op_type) AS op_type,
    count(DISTINCT source_id) AS calls,
    sum(dur_cycles)::BIGINT AS total_cycles,
    CASE WHEN count(clock_mhz) = count(*) THEN round(sum(dur_cycles * 1000 / clock_mhz))::BIGINT END AS total_ns,
    total_ns AS self_ns
FROM stg_optrace_ops
LEFT JOIN stg_optrace_clocks USING (run, source_id)
GROUP BY run, op;

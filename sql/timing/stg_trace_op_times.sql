-- One row per run, place and op of the Chrome traces, with the columns of op_times.
CREATE VIEW stg_trace_op_times AS
SELECT
    run, 'host' AS place, op, min(op_type) AS op_type,
    CASE WHEN starts_with(op, 'nn.Module: ') THEN op[12:] END AS module,
    sum(calls)::BIGINT AS calls, sum(total_ns)::BIGINT AS total_ns, sum(self_ns)::BIGINT AS self_ns,
    NULL::BIGINT AS total_cycles
FROM stg_host_op_sums
GROUP BY run, op
UNION ALL
SELECT run, 'device', name, min(kind), NULL, count(*), sum(dur_ns)::BIGINT, sum(dur_ns)::BIGINT, NULL
FROM stg_launched_work
GROUP BY run, name;

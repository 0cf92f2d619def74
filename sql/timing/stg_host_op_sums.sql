-- One row per source and host op, with its summed times.
-- Stored per source.
CREATE VIEW stg_host_op_sums AS
SELECT
    run, source_id, op, min(op_type) AS op_type,
    count(*) AS calls, sum(dur_ns)::BIGINT AS total_ns, sum(self_ns)::BIGINT AS self_ns
FROM stg_host_ops
GROUP BY run, source_id, op;

-- One row per run, place and op, as in op_times, but without the device work that was queued before the recording or
-- lies outside the steps, and without start-up traces. Summaries rank ops by this view.
--
-- run           The run's name.
-- place         As in op_times.
-- op            As in op_times.
-- op_type       As in op_times.
-- module        As in op_times.
-- calls         As in op_times.
-- self_ns       As in op_times.
-- total_cycles  As in op_times.
-- share         As in op_times.
CREATE VIEW top_ops AS
SELECT
    run, place, op, op_type, module, calls, self_ns, total_cycles,
    coalesce(total_cycles, self_ns)
        / nullif(sum(coalesce(total_cycles, self_ns)) OVER (PARTITION BY run, place, total_cycles IS NULL), 0) AS share
FROM (
    SELECT run, 'device' AS place, name AS op, min(kind) AS op_type, count(*) AS calls, sum(dur_ns)::BIGINT AS self_ns
    FROM stg_steady_work SEMI JOIN stg_steady_sources USING (run, source_id)
    WHERE NOT is_queued_before AND coalesce(launch_ns >= since_ns, true)
    GROUP BY run, name
    UNION ALL BY NAME
    SELECT * FROM stg_trace_op_times WHERE place = 'host'
    UNION ALL BY NAME SELECT * FROM stg_summed_op_times
)
ORDER BY run, place, share DESC, op;

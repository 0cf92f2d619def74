-- One row per run, place and op, over all ranks and steps, cold ones included. Threads and streams overlap, so these
-- sums measure work, not latency. Start-up traces are left out.
--
-- run           The run's name.
-- place         host or device.
-- op            An operator, annotation or runtime call; a GPU kernel's full name; or a QNN op.
-- op_type       On the host, the category, or the ONNX op type; on a GPU, compute, communication, copy or fill; on an
--               NPU, the QNN op type, if the capture has it.
-- module        The PyTorch module path, where one is known.
-- calls         How often it ran. A QNN op runs once per inference, however many tiles it has.
-- total_ns      Its summed time, including everything that it called; NULL if there are only cycles and no clock rate.
-- self_ns       Its self time: total_ns minus the spans directly inside it.
-- total_cycles  Its summed cycles, on an NPU.
-- share         Its share of the run's self time at this place, from 0 to 1. For an op with cycles, its share of the
--               cycles.
CREATE VIEW op_times AS
SELECT
    run, place, op, op_type, module, calls, total_ns, self_ns, total_cycles,
    coalesce(total_cycles, self_ns)
        / nullif(sum(coalesce(total_cycles, self_ns)) OVER (PARTITION BY run, place, total_cycles IS NULL), 0) AS share
FROM (
    SELECT run, place, op, min(op_type) AS op_type, min(module) AS module,
        sum(COLUMNS('^(calls|total_ns|self_ns)$'))::BIGINT
    FROM _op_sums ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id)
    GROUP BY run, place, op
    UNION ALL BY NAME SELECT * FROM _profiled_ops WHERE selection = 'all'
)
ORDER BY run, place, share DESC, op;

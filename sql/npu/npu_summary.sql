-- One row a traced NPU inference.
--
-- run               The run's name.
-- source_id         Joins to sources.
-- timeline_cycles   From the first op's start to the last one's end.
-- work_cycles       The sum over all ops. Threads overlap, so this is work and not latency.
-- graph_ns          The graph's time; NULL if the capture has no clock.
-- clock_mhz         The clock during this inference; NULL if the capture has none.
-- dram_read_bytes   Read from DRAM.
-- dram_write_bytes  Written to DRAM.
-- vtcm_read_bytes   Read from the on-chip memory, VTCM.
-- vtcm_write_bytes  Written to VTCM.
-- peak_vtcm_bytes   The most VTCM that was allocated at once.
-- dram_gb_s         DRAM bytes, both ways, over graph_ns.
-- vtcm_gb_s         VTCM bytes, both ways, over graph_ns.
CREATE VIEW npu_summary AS
WITH cycles AS (
    SELECT
        run, source_id,
        max(start_cycle + dur_cycles) - min(start_cycle) AS timeline_cycles,
        sum(dur_cycles)::BIGINT AS work_cycles
    FROM stg_optrace_ops
    GROUP BY ALL
)
SELECT
    run, source_id, timeline_cycles, work_cycles, graph_ns, clock_mhz,
    dram_read_bytes, dram_write_bytes, vtcm_read_bytes, vtcm_write_bytes, peak_vtcm_bytes,
    (dram_read_bytes + dram_write_bytes) / graph_ns AS dram_gb_s,
    (vtcm_read_bytes + vtcm_write_bytes) / graph_ns AS vtcm_gb_s
FROM cycles
LEFT JOIN stg_optrace_clocks USING (run, source_id)
LEFT JOIN stg_optrace_traffic USING (run, source_id)
ORDER BY run, source_id;

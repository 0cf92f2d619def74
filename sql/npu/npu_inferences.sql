-- One row a QNN inference, merged from the files that describe it, with where its time and clock come from.
--
-- run              The run's name.
-- source_id        As in iterations: one of its files.
-- source_ids       All of its files.
-- graph            The graph's name, if a file has it.
-- step             Its place in the file, from 0.
-- is_cold          The first after the graph was loaded.
-- is_average       The row is the viewer's average of many inferences.
-- host_ns          QNN (execute) time, else qnn-net-run's own.
-- device_ns        The time on the NPU.
-- time_source      Which figure that is. From best to worst: graph phase, execute excluding wait, QHAS
--                  graph_execute_us, execute including wait, QHAS time_us, timeline at the given clock.
-- vtcm_acquire_ns  The wait for VTCM, before the graph ran.
-- power_on_ns      The wait for HVX and HMX to power on.
-- clock_mhz        The clock during this inference; NULL if unknown.
-- clock_source     measured; estimated, as the timeline over the graph's time, which errs low; or given by --clock-mhz.
CREATE VIEW npu_inferences AS
SELECT
    run, source_id, source_ids, graph, step, is_cold, is_average, host_ns, device_ns, time_source, vtcm_acquire_ns,
    power_on_ns, clock_mhz, clock_source
FROM stg_qnn_inferences
ORDER BY run, source_id, step;

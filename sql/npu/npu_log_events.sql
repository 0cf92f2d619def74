-- One row per figure in a QNN profiling log (text, CSV or linting trace), as it was written and not merged. Times
-- nest: never add them.
--
-- run                  The run's name.
-- source_id            Joins to sources.
-- line                 Its line in the file; in a linting trace, the event's number, from 1.
-- phase                Such as init, finalize, execute and de-init.
-- graph                The graph's name, if the log has it.
-- inference            The place of its block among those of the execute phase, from 0.
-- statistic            average, min or max, where it sums up many inferences.
-- name                 As written.
-- is_op                Whether it is an op's figure.
-- value                The figure.
-- unit                 As labelled. The times to acquire VTCM and to power on say us, and are ticks of 1/19.2 us.
-- wait_cycles          At the linting level, the op's wait for the scheduler.
-- overlap_cycles       At that level, the part of the op during which others ran.
-- overlap_wait_cycles  At that level, the part of its wait during which others ran.
-- resources            At that level, which of HVX, HMX and DMA it used.
CREATE VIEW npu_log_events AS
SELECT
    run, source_id, line, phase, graph, inference, statistic, name, is_op, value, unit, wait_cycles, overlap_cycles,
    overlap_wait_cycles, resources
FROM raw_qnn_log_events;

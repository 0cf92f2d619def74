-- One row a source and device: where its time went, over all streams. Each figure is a union of intervals, and
-- compute_ns + exposed_comm_ns + exposed_copy_ns + idle_ns = span_ns.
--
-- run              The run's name.
-- source_id        Joins to sources.
-- rank             The source's rank.
-- device           The device's number in the trace, as text. It need not be the rank.
-- span_ns          From the first work's start to the last one's end.
-- busy_ns          A kernel, copy or fill was running.
-- idle_ns          None was.
-- compute_ns       A kernel that is not known to be communication was running.
-- comm_ns          A communication kernel was running.
-- copy_ns          A copy or fill was running.
-- overlap_ns       Compute and communication were both running.
-- exposed_comm_ns  Communication with no compute beside it.
-- exposed_copy_ns  Copies and fills with no kernel beside them.
CREATE VIEW device_time AS
SELECT * EXCLUDE (scope) FROM stg_device_totals WHERE scope = 'source' ORDER BY run, rank, source_id, device;

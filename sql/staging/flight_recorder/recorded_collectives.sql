-- One row per call that PyTorch's flight recorder held when it was dumped: a collective, a send or a receive. The ranks
-- of a group give one collective the same group_name and seq.
--
-- run            The run's name.
-- source_id      Joins to sources. One source holds the files of many ranks.
-- rank           The rank, from its file's name.
-- record_id      The call's number among all of that rank's, from 0.
-- group_name     The process group's name, which all of its ranks share.
-- group_desc     What the job calls groups of this kind, if anything.
-- seq            The call's number in its group, from 1. Sends and receives are counted apart, by each rank for itself.
--                The calls of a batch share one.
-- collective     The call, as the backend names it; coalesced closes a batch.
-- peer           For a send or a receive, the rank at the other end.
-- state          scheduled, started, finished or timed_out. With gloo, a call that failed is finished too.
-- input_shapes   The dimensions of each input, as JSON.
-- output_shapes  The same for each output.
-- input_dtypes   The type of each input, as JSON.
-- output_dtypes  The same for each output.
-- start_ns       When the host made the call, since the epoch.
-- end_ns         When the watchdog saw that it had finished.
-- dur_ns         Its time on the device, if timing was enabled.
-- timeout_ns     How long it was allowed to take.
-- site           The innermost file.py:line of the user's own code, if stacks were recorded.
-- stack          All of its frames, innermost first.
-- series         Its file's path, with * for the rank. This tells several dumps of one run apart.
CREATE VIEW recorded_collectives AS
SELECT
    run, source_id, rank, record_id, group_name, group_desc, seq, collective,
    if(ranks[own_index + 1] = rank, ranks[peer_index + 1], NULL) AS peer,
    CASE WHEN is_finished THEN 'finished' WHEN has_timed_out THEN 'timed_out' ELSE state END AS state,
    input_sizes AS input_shapes, output_sizes AS output_shapes, input_dtypes, output_dtypes,
    created_ns AS start_ns, completed_ns AS end_ns, dur_ns, timeout_ns, site, stack, series
FROM stg_flight_entries
JOIN (SELECT source_id, file, rank, series FROM raw_flight_dumps) USING (source_id, file)
LEFT JOIN (
    SELECT run, series, group_name, arg_max(ranks, len(ranks)) AS ranks FROM stg_flight_groups GROUP BY ALL
) USING (run, series, group_name)
LEFT JOIN stg_flight_sites USING (source_id, stack_id);

-- One row per stream, with the causes of its idle time between its first and last work. Each gap is assigned to a
-- single cause, by HolisticTraceAnalysis's rule.
--
-- run             The run's name.
-- source_id       Joins to sources.
-- rank            The source's rank.
-- device          As in device_time.
-- stream          The stream, as text.
-- busy_ns         The time during which it was running work.
-- idle_ns         The sum of its gaps, which the next three columns break down.
-- host_wait_ns    Gaps that began before the next work was launched: the stream waited for the host.
-- kernel_wait_ns  Other gaps under 30 us: the overhead between one kernel and the next.
-- other_ns        The rest: waits for another stream, or work whose launch is not in the file.
CREATE VIEW stream_idle AS
SELECT
    run, source_id, rank, device, stream,
    (max(end_ns) - min(start_ns) - sum(gap_ns))::BIGINT AS busy_ns,
    sum(gap_ns)::BIGINT AS idle_ns,
    sum(if(cause = 'host', gap_ns, 0))::BIGINT AS host_wait_ns,
    sum(if(cause = 'kernel', gap_ns, 0))::BIGINT AS kernel_wait_ns,
    sum(if(cause = 'other', gap_ns, 0))::BIGINT AS other_ns
FROM stg_idle_gaps
GROUP BY ALL
ORDER BY run, rank, source_id, device, busy_ns DESC;

-- Where each device's time went.
SELECT
    run, times.rank, if(times.rank IS NULL, path, NULL) AS path, device,
    sum(span_ns)::BIGINT AS span_ns, sum(compute_ns)::BIGINT AS compute_ns,
    sum(exposed_comm_ns)::BIGINT AS exposed_comm_ns, sum(exposed_copy_ns)::BIGINT AS exposed_copy_ns,
    sum(idle_ns)::BIGINT AS idle_ns, count(*) OVER (PARTITION BY run) AS total
FROM device_time AS times
JOIN sources USING (run, source_id)
ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id)
WHERE {chosen}
GROUP BY 1, 2, 3, 4
QUALIFY (row_number() OVER (PARTITION BY run ORDER BY times.rank, any_value(path), device) - 1) % ceil(total / 1024) = 0
ORDER BY 1, 2, 3, 4;

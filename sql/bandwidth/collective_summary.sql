-- One row per run, kernel, collective, size and group size, pooled over ranks and process groups as in PARAM's report.
-- Percentiles are interpolated linearly.
--
-- run              The run's name.
-- kernel           As in collectives.
-- collective       As in collectives.
-- size_bytes       As in collectives.
-- group_size       As in collectives.
-- process_groups   Distinct process groups that made these calls; NULL if none is named.
-- calls            Calls, counted once per rank.
-- total_ns         Their summed duration.
-- mean_ns          Their mean duration.
-- algbw_mean_gb_s  The mean algorithm bandwidth.
-- busbw_mean_gb_s  The mean bus bandwidth.
-- busbw_p01_gb_s   Its 1st percentile.
-- busbw_p50_gb_s   Its median.
-- busbw_p90_gb_s   Its 90th percentile.
-- busbw_p99_gb_s   Its 99th percentile.
CREATE VIEW collective_summary AS
SELECT
    run, kernel, collective, size_bytes, group_size,
    nullif(count(DISTINCT group_name), 0) AS process_groups,
    count(*) AS calls,
    sum(dur_ns)::BIGINT AS total_ns,
    avg(dur_ns) AS mean_ns,
    avg(algbw_gb_s) AS algbw_mean_gb_s,
    avg(busbw_gb_s) AS busbw_mean_gb_s,
    quantile_cont(busbw_gb_s, 0.01) AS busbw_p01_gb_s,
    quantile_cont(busbw_gb_s, 0.5) AS busbw_p50_gb_s,
    quantile_cont(busbw_gb_s, 0.9) AS busbw_p90_gb_s,
    quantile_cont(busbw_gb_s, 0.99) AS busbw_p99_gb_s
FROM collectives
GROUP BY run, kernel, collective, size_bytes, group_size
ORDER BY run, total_ns DESC;

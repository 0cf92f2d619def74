-- One row per source that has collectives, with their combined bandwidth. Overlapping collectives share the link, so
-- their time counts once. Only collectives with a bus bandwidth are included.
--
-- run            The run's name.
-- source_id      Joins to sources.
-- rank           The source's rank.
-- calls          Collectives that have a bus bandwidth.
-- bus_bytes      Their summed bus_bytes.
-- active_ns      The time during which at least one of them was running.
-- shared_gb_s    bus_bytes divided by active_ns; NULL if no collective has a bus bandwidth.
-- run_mean_gb_s  The mean of shared_gb_s over the run's sources that have one: PARAM's figure for the run.
CREATE VIEW shared_bandwidth AS
WITH swept AS (
    SELECT
        *,
        max(start_ns + dur_ns) FILTER (busbw_gb_s IS NOT NULL) OVER (PARTITION BY run, source_id
            ORDER BY start_ns, event_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered_until_ns
    FROM collectives
),
totals AS (
    SELECT
        run, source_id, rank,
        count(busbw_gb_s) AS calls,
        sum(bus_bytes) FILTER (busbw_gb_s IS NOT NULL) AS bus_bytes,
        sum(greatest(start_ns + dur_ns - greatest(start_ns, covered_until_ns), 0))
            FILTER (busbw_gb_s IS NOT NULL)::BIGINT AS active_ns
    FROM swept
    GROUP BY ALL
)
SELECT *, bus_bytes / active_ns AS shared_gb_s, avg(bus_bytes / active_ns) OVER (PARTITION BY run) AS run_mean_gb_s
FROM totals
ORDER BY run, rank, source_id;

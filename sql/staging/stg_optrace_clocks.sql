-- One row an optrace that holds its inference's phase, as dialect 1.0 does. A tick is 1/19.2 us.
CREATE VIEW stg_optrace_clocks AS
WITH phases AS (
    SELECT
        run, source_id, dur_cycles,
        (try_cast(args ->> 'end_ticks' AS BIGINT) - try_cast(args ->> 'start_ticks' AS BIGINT)) * 1000 / 19.2 AS ns
    FROM raw_optrace_events
    WHERE ph = 'X' AND pid = '0' AND tid = '100000' AND name = 'Inference'
)
SELECT run, source_id, round(sum(ns))::BIGINT AS graph_ns, 1000 * sum(dur_cycles) / sum(ns) AS clock_mhz
FROM phases
WHERE ns > 0
GROUP BY ALL;

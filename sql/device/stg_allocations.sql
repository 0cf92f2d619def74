-- One row per allocation or release. Traces of 2021 have no totals, so their totals are counted from the trace's start.
CREATE VIEW stg_allocations AS
WITH changes AS (
    SELECT
        run, source_id, rank, event_id, parent_id, pid, tid, ts_ns,
        try_cast(args ->> ['Device Type', 'Device Id', 'Bytes', 'Total Allocated', 'Total Reserved'] AS BIGINT[]) AS numbers,
        -- 1 is CUDA, and 6 is HIP.
        CASE WHEN numbers[1] = 0 THEN 'cpu' WHEN numbers[1] IN (1, 6) THEN 'gpu' ELSE 'type ' || numbers[1] END
            || if(numbers[2] >= 0, ':' || numbers[2], '') AS device
    FROM raw_trace_events
    WHERE name = '[memory]'
)
SELECT
    run, source_id, rank, event_id, parent_id, pid, tid, device, ts_ns,
    numbers[3] AS change_bytes,
    coalesce(
        numbers[4], try_cast(sum(numbers[3]) OVER (PARTITION BY run, source_id, device ORDER BY ts_ns, event_id) AS BIGINT)
    ) AS allocated_bytes,
    numbers[5] AS reserved_bytes,
    numbers[4] IS NULL AS is_relative
FROM changes;

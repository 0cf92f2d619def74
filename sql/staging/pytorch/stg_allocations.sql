-- One row per allocation, release or failed request, as PyTorch's profiler records it.
-- @needs: stg_traces
CREATE VIEW stg_allocations AS
SELECT
    source_id, event_id, parent_id, pid, tid, ts_ns, if(name = '[memory]', 'change', 'oom') AS kind,
    -- 1 is CUDA, and 6 is HIP.
    CASE WHEN numbers[1] = 0 THEN 'cpu' WHEN numbers[1] IN (1, 6) THEN 'gpu' ELSE 'type ' || numbers[1] END
        || if(numbers[2] >= 0, ':' || numbers[2], '') AS device,
    if(kind = 'oom', 0, numbers[3]) AS change_bytes, if(kind = 'oom', numbers[3], NULL) AS asked_bytes,
    numbers[4] AS allocated_bytes, numbers[5] AS reserved_bytes, numbers[6] AS address
FROM (
    SELECT
        -- Larger numbers would overflow in a difference.
        *, [if(number BETWEEN -(1::BIGINT << 61) AND 1::BIGINT << 61, number, NULL) FOR number IN try_cast(
            args ->> ['Device Type', 'Device Id', 'Bytes', 'Total Allocated', 'Total Reserved', 'Addr'] AS BIGINT[]
        )] AS numbers
    FROM raw_trace_events
    WHERE (name IN ('[memory]', '[OutOfMemory]')) IS TRUE
);

-- One row per source and device with allocations, and its moments: the peak, the end and the last failed request.
-- A later snapshot of a process repeats an earlier one's events, from repeated_ns on.
-- @stored: run
-- @needs: _allocations
CREATE VIEW _memory_histories AS
WITH histories AS (
    SELECT
        run, source_id, rank, device, bool_or(kind = 'start') AS is_snapshot, bool_or(is_relative) AS is_relative,
        count(address) > 0 OR is_snapshot AS has_addresses, min(ts_ns) AS first_ns, max(ts_ns) AS last_ns,
        arg_max(address, position) FILTER (kind = 'change') AS last_address,
        max(ts_ns) FILTER (kind = 'change') AS last_change_ns,
        -- A history that does not lead to the state at the dump can undo more than there is.
        NOT is_snapshot OR min(allocated_bytes) >= 0 AS is_sound,
        is_sound AND (NOT is_snapshot OR count(*) FILTER (kind <> 'start') > 1) AS has_peak,
        if(has_peak, max(allocated_bytes), NULL) AS peak_bytes,
        if(has_peak, max(reserved_bytes), NULL) AS peak_reserved_bytes,
        if(has_peak, arg_max(position, (allocated_bytes, -position)) FILTER (allocated_bytes IS NOT NULL), NULL)
            AS peak_position,
        max(position) AS end_position, max(position) FILTER (kind = 'oom') AS oom_position,
        count(*) FILTER (kind = 'oom') AS failures, max(position) FILTER (change_bytes > 0) AS last_granted_position,
        coalesce(max(pooled_bytes), 0) AS pooled_bytes, coalesce(bool_or(is_expandable), false) AS is_expandable,
        peak_reserved_bytes - arg_min(reserved_bytes, position) AS reserve_growth_bytes
    FROM _allocations
    GROUP BY run, source_id, rank, device
),
repeats AS (
    SELECT earlier.source_id, earlier.device, min(later.first_ns) AS repeated_ns
    FROM histories AS earlier
    JOIN _allocations AS same ON same.run = earlier.run AND same.device = earlier.device
        AND same.ts_ns = earlier.last_change_ns AND same.address = earlier.last_address
        AND same.rank IS NOT DISTINCT FROM earlier.rank
    JOIN histories AS later ON later.source_id = same.source_id AND later.device = same.device
    WHERE earlier.is_snapshot AND later.is_snapshot
        AND (later.last_ns, later.end_position, later.source_id)
            > (earlier.last_ns, earlier.end_position, earlier.source_id)
    GROUP BY ALL
)
SELECT histories.* EXCLUDE (last_address, last_change_ns), repeated_ns
FROM histories
LEFT JOIN repeats USING (source_id, device)
WHERE (repeated_ns <= first_ns) IS NOT true;

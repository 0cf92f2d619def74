-- One row per rank, device and moment, with the allocator's event at it. Of a rank's sources, that with the highest
-- peak gives the peak, and the latest gives the end and the failure.
-- @stored: run
-- @needs: _memory_histories
CREATE VIEW _memory_moments AS
WITH moments AS (
    SELECT
        run, source_id, rank, device, moment, has_addresses, is_sound,
        CASE moment WHEN 'peak' THEN peak_position WHEN 'end' THEN end_position ELSE oom_position END AS position
    FROM _memory_histories
    JOIN (SELECT source_id, path FROM sources) USING (source_id)
    CROSS JOIN (VALUES ('peak'), ('end'), ('oom')) AS names(moment)
    WHERE position IS NOT NULL
    -- Without times, step_10 must come after step_9.
    QUALIFY row_number() OVER (PARTITION BY run, rank, device, moment
        ORDER BY if(moment = 'peak', peak_bytes, NULL) DESC, last_ns DESC, len(path) DESC, path DESC) = 1
)
SELECT
    moments.*, ts_ns, allocated_bytes, reserved_bytes, is_relative, asked_bytes, device_free_bytes, stack_id
FROM moments
JOIN _allocations USING (source_id, device, position);

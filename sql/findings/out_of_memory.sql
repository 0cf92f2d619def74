-- A request for memory failed. It is judged at that event, since the stack may have unwound before the dump.
-- @needs: _memory_moments
WITH failures AS (
    SELECT
        *, count(*) OVER (PARTITION BY run) AS devices,
        if((reserved_bytes > 0 OR device_free_bytes IS NOT NULL) AND is_sound,
            reserved_bytes - allocated_bytes, NULL) AS cached_bytes,
        cached_bytes + coalesce(device_free_bytes, 0) >= asked_bytes AS would_fit,
        CASE
            WHEN cached_bytes IS NULL THEN 'unknown'
            WHEN asked_bytes > reserved_bytes + device_free_bytes THEN 'too_large'
            -- The allocator asks the device for up to 20 MiB more than it needs.
            WHEN device_free_bytes - (20 << 20) >= asked_bytes THEN 'capped'
            WHEN would_fit AND cached_bytes >= threshold.fragmented_share() * reserved_bytes
                THEN if(2 * pooled_bytes > cached_bytes, 'pooled', 'fragmented')
            ELSE 'full'
        END AS cause
    FROM _memory_moments
    JOIN (SELECT source_id, device, failures, last_granted_position, pooled_bytes, is_expandable FROM _memory_histories)
        USING (source_id, device)
    WHERE moment = 'oom'
    -- The other ranks often fail because the first did.
    QUALIFY row_number() OVER (PARTITION BY run ORDER BY ts_ns, rank, device) = 1
),
holders AS (
    SELECT source_id, device, array_to_string(list(
        shown_size(size_bytes) || if(site[1] = '(', ' ', ' by ') || site ORDER BY size_bytes DESC, site
    )[:3], ', ') AS largest
    FROM (
        SELECT source_id, device, coalesce(operator_site, site) AS site, sum(size_bytes) AS size_bytes
        FROM _memory_blocks JOIN failures USING (source_id, device)
        WHERE is_sound AND start_position <= position AND coalesce(end_position > position, true)
            AND site <> '(older than the history)'
        GROUP BY ALL
        UNION ALL
        SELECT source_id, device, site, size_bytes
        FROM memory_holders WHERE moment = 'oom' AND site = '(older than the history)'
    )
    GROUP BY ALL
)
SELECT
    run, 1 AS effect,
    concat('Out of memory on ', device, ' of rank ' || rank, ': a request', ' for ' || shown_size(asked_bytes),
        ' by ' || op, ' at ' || if(site = op, NULL, site), ' failed.') AS finding,
    concat_ws(' ',
        if(is_sound AND NOT is_relative, concat(shown_size(allocated_bytes), ' was in use',
            ', ' || shown_size(nullif(cached_bytes, 0)) || ' more was reserved and unused',
            ', and the device had ' || shown_size(device_free_bytes) || ' free', '.'), NULL),
        CASE cause
            WHEN 'fragmented' THEN 'This is fragmentation: there was enough memory, but not in one piece.'
            WHEN 'too_large' THEN 'It would not have fitted even with every tensor released.'
            WHEN 'pooled' THEN 'Most of the unused memory is kept in private pools, such as those of CUDA graphs.'
            WHEN 'capped' THEN 'The device had room, so a limit on the process refused it.'
            WHEN 'full' THEN if(would_fit, 'The device was full: too little was unused to blame fragmentation.',
                'The device was full: the request is larger than all that was unused.')
        END,
        'The largest holders: ' || largest || '.',
        if(failures > 1, printf('It is the last of %,d failed requests.', failures), NULL),
        if(last_granted_position > position, 'The process went on allocating, so it may have caught the error.', NULL),
        if(devices > 1, printf('Requests failed on %,d devices in all.', devices), NULL)
    ) AS evidence,
    CASE cause
        WHEN 'fragmented' THEN if(is_expandable, 'Expandable segments are already on. Pad',
            'Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad') || ' batches to fewer shapes.'
        WHEN 'too_large' THEN 'Check the shape of that tensor, and whether another process uses the device.'
        WHEN 'pooled' THEN 'Capture fewer or smaller graphs, or let them share one pool.'
        WHEN 'capped' THEN 'Raise the limit that set_per_process_memory_fraction sets.'
        ELSE 'Release what the largest holders no longer need, or use a smaller batch, activation checkpointing, '
            || 'lower precision or sharding.'
    END AS remedy
FROM failures
LEFT JOIN _memory_stacks USING (source_id, stack_id)
LEFT JOIN holders USING (source_id, device);

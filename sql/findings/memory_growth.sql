-- Step after step, a site keeps more blocks, and the total in use rises with them.
-- @needs: _memory_steps
WITH totals AS (
    SELECT
        events.source_id, device, steps.end_ns, arg_max(allocated_bytes, position) AS end_bytes,
        if(bool_or(is_backward), 'backward pass', 'step') AS unit,
        end_bytes - lag(end_bytes) OVER (PARTITION BY events.source_id, device ORDER BY steps.end_ns) AS rise_bytes
    FROM _allocations AS events
    ASOF JOIN _memory_steps AS steps ON steps.source_id = events.source_id AND ts_ns <= steps.end_ns
    GROUP BY events.source_id, device, steps.end_ns
    -- A step that fails releases what it had.
    HAVING NOT bool_or(kind = 'oom')
),
rises AS (
    SELECT
        source_id, device, count(*) AS steps, any_value(unit) AS unit, median(totals.rise_bytes) AS rise_bytes,
        arg_min(end_bytes, end_ns) AS from_bytes, arg_max(end_bytes, end_ns) AS to_bytes
    FROM totals
    GROUP BY ALL
    -- The memory of accumulated batches rises in most steps too, and then falls.
    HAVING median(totals.rise_bytes) >= threshold.leak_least_bytes()
        AND to_bytes - from_bytes >= threshold.leak_step_share() * median(totals.rise_bytes) * (steps - 1)
),
kept AS (
    SELECT
        changes.source_id, device, site, op, steps.end_ns, sum(sign * size_bytes) AS kept_bytes,
        sum(sign) AS kept_blocks
    FROM (
        SELECT source_id, device, site, op, size_bytes, unnest([1, -1]) AS sign, unnest([start_ns, end_ns]) AS ts_ns
        FROM _memory_blocks SEMI JOIN rises USING (source_id, device)
        WHERE start_position > 0
    ) AS changes
    ASOF JOIN _memory_steps AS steps ON steps.source_id = changes.source_id AND ts_ns <= steps.end_ns
    WHERE ts_ns IS NOT NULL
    GROUP BY ALL
),
keepers AS (
    SELECT
        source_id, device, site, concat_ws(' at ', op, if(site = op, NULL, site)) AS keeper,
        median(kept_bytes) AS step_bytes
    FROM kept
    SEMI JOIN totals USING (source_id, device, end_ns)
    JOIN rises USING (source_id, device)
    WHERE kept_bytes > 0 AND kept_blocks > 0
    GROUP BY source_id, device, site, op
    HAVING count(*) >= greatest(threshold.leak_least_steps(), threshold.leak_step_share() * any_value(steps))
),
leaks AS (
    SELECT
        source_id, device, sum(step_bytes) AS kept_bytes, arg_max(keeper, (step_bytes, keeper)) AS keeper,
        arg_max(site, (step_bytes, keepers.keeper)) AS culprit_op,
        list(printf('%s by %s', shown_size(step_bytes), keepers.keeper) ORDER BY step_bytes DESC, keepers.keeper)[:3]
            AS largest
    FROM keepers
    GROUP BY source_id, device
)
SELECT
    run, 1 AS effect,
    concat('Memory on ', device, ' of rank ' || rank, ' grows by ', shown_size(rise_bytes), ' per ', unit,
        if(keeper = '(no stack)', '', ': what ' || keeper || ' allocates is kept'), '.') AS finding,
    printf('It rose from %s at the first %s to %s at the last, %,d later. Kept each time: %s.',
        shown_size(from_bytes), unit, shown_size(to_bytes), steps - 1, array_to_string(largest, ', ')) AS evidence,
    'Find the list, cache or running sum that refers to these tensors. Keep .item() or a small summary instead, and '
        || 'detach what must stay, so that its graph is released.' AS remedy,
    culprit_op
FROM leaks
JOIN rises USING (source_id, device)
JOIN _memory_histories USING (source_id, device)
WHERE is_sound AND kept_bytes >= rise_bytes / 2
QUALIFY row_number() OVER (PARTITION BY run ORDER BY rise_bytes DESC, rank, device, source_id) = 1;

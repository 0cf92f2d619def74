-- Memory in use by its 7 largest holders, at the highest point of each of 150 stretches of events.
-- It shows the device that failed, or else the one with the highest peak.
WITH chosen AS MATERIALIZED (
    SELECT run, source_id, rank, device, end_position, first_ns, count(*) OVER (PARTITION BY run) AS total
    FROM _memory_histories
    WHERE {chosen} AND has_peak AND peak_bytes > 0 AND NOT is_relative
    QUALIFY row_number() OVER (PARTITION BY run
        ORDER BY failures > 0 DESC, device = 'cpu', peak_bytes DESC, rank, device, source_id) = 1
),
samples AS MATERIALIZED (
    SELECT source_id, device, position, ts_ns - first_ns AS elapsed_ns, allocated_bytes, reserved_bytes
    FROM _allocations JOIN chosen USING (source_id, device)
    QUALIFY row_number() OVER (PARTITION BY source_id, position * 150 // end_position
        ORDER BY allocated_bytes DESC, position) = 1
),
changes AS (
    SELECT blocks.source_id, site, samples.position, sum(change_bytes) AS change_bytes
    FROM (
        SELECT
            source_id, coalesce(operator_site, site) AS site,
            unnest([start_position, _memory_blocks.end_position]) AS position,
            unnest([size_bytes, -size_bytes]) AS change_bytes
        FROM _memory_blocks JOIN chosen USING (source_id, device)
    ) AS blocks
    ASOF JOIN samples ON samples.source_id = blocks.source_id AND blocks.position <= samples.position
    WHERE blocks.position IS NOT NULL AND site <> '(older than the history)'
    GROUP BY ALL
),
held AS MATERIALIZED (
    SELECT
        source_id, site, position,
        sum(coalesce(change_bytes, 0)) OVER (PARTITION BY source_id, site ORDER BY position) AS size_bytes
    FROM (SELECT DISTINCT source_id, site FROM changes)
    JOIN samples USING (source_id)
    LEFT JOIN changes USING (source_id, site, position)
),
largest AS (
    SELECT source_id, site, site AS holder FROM held GROUP BY source_id, site
    QUALIFY row_number() OVER (PARTITION BY source_id ORDER BY max(size_bytes) DESC, site) <= 7
),
layers AS (
    SELECT source_id, position, coalesce(holder, '(other sites)') AS holder, sum(size_bytes) AS size_bytes
    FROM held LEFT JOIN largest USING (source_id, site)
    GROUP BY ALL
    UNION ALL
    SELECT
        source_id, position, if(count(size_bytes) > 0, '(older than the history)', '(unknown)'),
        greatest(any_value(allocated_bytes) - coalesce(sum(size_bytes), 0), 0)
    FROM samples LEFT JOIN held USING (source_id, position)
    GROUP BY source_id, position
)
SELECT
    run, rank, chosen.device, position, elapsed_ns, holder, size_bytes::BIGINT AS size_bytes,
    nullif(reserved_bytes, 0) AS reserved_bytes, total
FROM layers
JOIN samples USING (source_id, position)
JOIN chosen USING (source_id)
QUALIFY max(size_bytes) OVER (PARTITION BY source_id, holder) > 0
ORDER BY run, position, holder;

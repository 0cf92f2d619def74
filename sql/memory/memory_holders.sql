-- One row per rank, device, moment and site, with the memory that the site holds then. A moment's rows add up to the
-- memory in use. Each moment is taken from one source, so several snapshots of a process are not counted twice.
--
-- run         The run's name.
-- source_id   The source that shows the moment: that with the highest peak, or else the latest.
-- rank        The source's rank.
-- device      As in memory_timeline.
-- moment      peak; end, of the trace or at the dump; or oom, at the last failed request.
-- site        As in memory_allocations. In a trace, (unknown) is what has no address, and (released unseen) takes off
--             what threads released that were not profiled.
-- is_older    Whether it was allocated before the history began.
-- op          The operator that allocated most of it.
-- size_bytes  The memory that it holds.
-- share       size_bytes as a share of the memory in use.
-- blocks      In how many allocations; NULL if a trace's totals show more than its events do.
-- @stored: run
-- @needs: _memory_moments
CREATE VIEW memory_holders AS
WITH alive AS (
    SELECT source_id, device, moment, site, start_position = 0 AS is_older, op, sum(size_bytes) AS size_bytes,
        count(*) AS blocks
    FROM _memory_blocks JOIN _memory_moments USING (source_id, device)
    WHERE start_position <= position AND coalesce(end_position > position, true)
    GROUP BY ALL
),
-- A trace does not list what was there before it and stays.
rest AS (
    SELECT
        source_id, device, moment, allocated_bytes - coalesce(known_bytes, 0) AS size_bytes,
        has_addresses AND size_bytes > 0 AS is_older,
        CASE WHEN is_older THEN '(older than the history)' WHEN has_addresses THEN '(released unseen)' ELSE '(unknown)'
        END AS site
    FROM _memory_moments
    LEFT JOIN (SELECT source_id, device, moment, sum(size_bytes) AS known_bytes FROM alive GROUP BY ALL)
        USING (source_id, device, moment)
    WHERE size_bytes <> 0 AND NOT is_relative
)
SELECT
    run, source_id, rank, device, moment, site, is_older, arg_max(op, (held.size_bytes, op)) AS op,
    try_cast(sum(held.size_bytes) AS BIGINT) AS size_bytes,
    sum(held.size_bytes) / nullif(sum(sum(held.size_bytes)) OVER (PARTITION BY source_id, device, moment), 0) AS share,
    if(count(held.blocks) = count(*), sum(held.blocks), NULL)::BIGINT AS blocks
FROM (FROM alive UNION ALL BY NAME FROM rest) AS held
JOIN _memory_moments USING (source_id, device, moment)
WHERE is_sound OR moment = 'end'
GROUP BY run, source_id, rank, device, moment, site, is_older
ORDER BY run, rank, device, moment, size_bytes DESC, site;

-- One row per rank that has no trace in a run, although the world size in the run's traces includes it.
--
-- run         The run's name.
-- rank        The rank that is missing.
-- world_size  The largest world size that the run's traces give.
-- @needs: raw_sources
CREATE VIEW missing_ranks AS
WITH worlds AS (
    SELECT run, max(try_cast(properties ->> 'world_size' AS BIGINT)) AS world_size FROM raw_sources GROUP BY run
)
SELECT run, rank, world_size
FROM (SELECT *, unnest(range(world_size))::INTEGER AS rank FROM worlds WHERE world_size <= 1 << 22)
ANTI JOIN (FROM timelines WHERE NOT is_start_up) USING (run, rank)
ORDER BY run, rank;

-- The step of each run whose time is nearest the median.
WITH timed AS (
    SELECT
        parts.run, parts.source_id, rank, parts.marker, parts.step, from_ns, until_ns, batch,
        coalesce(time_ns, step_ns) AS time_ns
    FROM _advised_steps AS parts
    LEFT JOIN (SELECT source_id, marker, start_ns + e2e_ns AS until_ns, time_ns, batch FROM iterations)
        USING (source_id, marker, until_ns)
    JOIN (SELECT source_id, rank FROM raw_sources) USING (source_id)
    WHERE {chosen}
)
SELECT run, source_id, rank, marker, step, from_ns, until_ns
FROM (
    SELECT *, median(time_ns) OVER kind AS median_ns, sum(time_ns) OVER kind AS kind_ns
    FROM timed
    WINDOW kind AS (PARTITION BY run, marker, batch)
)
-- Of a server's kinds and sizes of step, the one that takes most of the time.
QUALIFY row_number() OVER (
    PARTITION BY run ORDER BY kind_ns DESC, marker, batch, abs(time_ns - median_ns), rank, from_ns, source_id) = 1;

-- One row per run. A run is a named capture.
--
-- run         The run's name.
-- formats     The formats of its sources.
-- sources     How many of its sources hold data.
-- files       How many files those sources have.
-- ranks       How many distinct ranks they name. A server's capture of its graphs is no rank.
-- size_bytes  The size of those files as they were stored.
-- problems    How many sources are partial or failed.
-- tags        Its labels from --tag, as a map: tags['key'].
-- roots       The paths that were ingested.
-- time        When it was recorded, in UTC: by its traces' clock if that is a calendar's, else by its latest file.
CREATE VIEW runs AS
SELECT
    run,
    coalesce(list(DISTINCT format ORDER BY format) FILTER (has_data), []) AS formats,
    count(*) FILTER (has_data) AS sources,
    coalesce(sum(file_count) FILTER (has_data), 0)::BIGINT AS files,
    coalesce(nullif(count(DISTINCT rank) FILTER (is_named_capture IS NOT true), 0), count(DISTINCT rank)) AS ranks,
    sum(size_bytes) FILTER (has_data)::BIGINT AS size_bytes,
    count(*) FILTER (status <> 'ok') AS problems,
    any_value(tags) AS tags,
    any_value(roots) AS roots,
    make_timestamp(coalesce(
        -- From 2010 to 2100. Other clocks count from the machine's start.
        min(last_ns) FILTER (last_ns BETWEEN 1.26e18 AND 4.1e18), max(modified_ns) FILTER (has_data)
    ) // 1000) AS time
FROM (
    SELECT *, status IN ('ok', 'partial') AS has_data, try_cast(properties ->> 'last_ts_ns' AS BIGINT) AS last_ns
    FROM raw_sources
    WHERE status <> 'skipped'
)
JOIN raw_runs USING (run)
LEFT JOIN (SELECT source_id, is_named_capture FROM stg_traces) USING (source_id)
GROUP BY run
ORDER BY run;

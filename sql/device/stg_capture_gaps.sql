-- One row per source with device work or launches, with how much work is unrecognised, how much has no launch, and how
-- many launches have no work.
-- Stored per source.
CREATE VIEW stg_capture_gaps AS
WITH work AS MATERIALIZED (
    SELECT run, source_id, own_name, family, correlation, dur_ns, launch_id, is_queued_before FROM stg_launched_work
),
calls AS MATERIALIZED (
    SELECT run, source_id, event_id, parent_id, correlation, name, start_ns
    FROM stg_spans
    WHERE role = 'runtime' AND correlation IS NOT NULL
        AND regexp_extract(name, 'Launch\w*Kernel|Kernel\w*Launch|GraphLaunch|Stream(Begin|End)Capture') <> ''
),
pieces AS (
    SELECT
        run, source_id, own_name, family, count(*) AS pieces, sum(dur_ns)::BIGINT AS total_ns,
        count(*) FILTER (launch_id IS NULL AND correlation IS NOT NULL AND NOT is_queued_before) AS orphans
    FROM work
    GROUP BY ALL
),
-- A launch into a graph that is being captured runs nothing.
captured AS (
    SELECT source_id, event_id
    FROM calls SEMI JOIN (SELECT source_id FROM calls WHERE contains(name, 'Capture')) USING (source_id)
    QUALIFY contains(name, 'Capture') OR sum(contains(name, 'BeginCapture')::INTEGER - contains(name, 'EndCapture')::INTEGER)
        OVER (PARTITION BY source_id ORDER BY start_ns, event_id) > 0
),
launches AS (SELECT * FROM calls ANTI JOIN captured USING (source_id, event_id)),
-- A runtime launch can contain a driver launch, and the kernel refers to only one of the two.
outermost AS (
    SELECT launches.run, launches.source_id, bool_or(ran.correlation IS NOT NULL) AS has_work
    FROM launches
    LEFT JOIN (SELECT DISTINCT source_id, correlation FROM work) AS ran USING (source_id, correlation)
    LEFT JOIN calls AS outer_call ON outer_call.source_id = launches.source_id AND outer_call.event_id = launches.parent_id
    GROUP BY launches.run, launches.source_id, coalesce(outer_call.correlation, launches.correlation)
)
SELECT *
FROM (
    SELECT
        run, source_id, sum(pieces)::BIGINT AS pieces, sum(orphans)::BIGINT AS orphans, sum(total_ns)::BIGINT AS device_ns,
        sum(total_ns) FILTER (family = 'unknown')::BIGINT AS unknown_ns,
        max({total_ns: total_ns, name: own_name}) FILTER (family = 'unknown') AS longest_unknown
    FROM pieces
    GROUP BY ALL
)
FULL JOIN (SELECT run, source_id, count(*) AS launches, count(*) FILTER (NOT has_work) AS idle_launches FROM outermost GROUP BY ALL)
    USING (run, source_id);

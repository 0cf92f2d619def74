-- One row per run with device work or launches: how much of it is unrecognised, or lacks its other half.
CREATE VIEW stg_capture_gaps AS
WITH work AS MATERIALIZED (
    SELECT run, source_id, name, kind, correlation, dur_ns, launch_id, is_queued_before FROM stg_device_work
),
calls AS MATERIALIZED (
    SELECT run, source_id, event_id, parent_id, correlation, name, start_ns
    FROM stg_spans
    WHERE role = 'runtime' AND correlation IS NOT NULL
        AND regexp_matches(name, 'Launch\w*Kernel|Kernel\w*Launch|GraphLaunch|Stream(Begin|End)Capture')
),
pieces AS (
    SELECT
        run, name, family, count(*) AS pieces, sum(dur_ns) AS total_ns,
        count(*) FILTER (launch_id IS NULL AND correlation IS NOT NULL AND NOT is_queued_before) AS orphans
    FROM work
    LEFT JOIN stg_kernel_families USING (run, name, kind)
    ANTI JOIN stg_startup_sources USING (run, source_id)
    GROUP BY ALL
),
-- A launch into a graph that is being captured runs nothing.
launches AS (
    SELECT
        *,
        sum(contains(name, 'BeginCapture')::INTEGER - contains(name, 'EndCapture')::INTEGER)
            OVER (PARTITION BY run, source_id ORDER BY start_ns, event_id) <= 0 AND NOT contains(name, 'Capture') AS runs_work
    FROM calls
    ANTI JOIN stg_startup_sources USING (run, source_id)
),
-- A runtime's launch can hold the driver's, and the kernel names one of the two.
outermost AS (
    SELECT launches.run, bool_or(ran.correlation IS NOT NULL) AS has_work
    FROM launches
    LEFT JOIN (SELECT DISTINCT source_id, correlation FROM work) AS ran USING (source_id, correlation)
    LEFT JOIN calls AS outer_call ON outer_call.source_id = launches.source_id AND outer_call.event_id = launches.parent_id
    WHERE runs_work
    GROUP BY launches.run, launches.source_id, coalesce(outer_call.correlation, launches.correlation)
)
SELECT *
FROM (
    SELECT
        run, sum(pieces)::BIGINT AS pieces, sum(orphans)::BIGINT AS orphans, sum(total_ns) AS device_ns,
        sum(total_ns) FILTER (family = 'unknown') AS unknown_ns,
        arg_max(name, (total_ns, name)) FILTER (family = 'unknown') AS longest_unknown
    FROM pieces
    GROUP BY run
)
FULL JOIN (SELECT run, count(*) AS launches, count(*) FILTER (NOT has_work) AS idle_launches FROM outermost GROUP BY run)
    USING (run);

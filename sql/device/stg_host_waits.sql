-- One row per source, host activity and sync, with how long the devices waited for a launch meanwhile. A source with no
-- wait has a row too, for its totals.
-- Stored per source.
-- Only with device work.
CREATE VIEW stg_host_waits AS
WITH swept AS MATERIALIZED (
    SELECT
        run, source_id, since_ns, start_ns, end_ns, kind, launch_ns, launch_pid, launch_tid,
        coalesce(max(end_ns) OVER (PARTITION BY source_id, since_ns ORDER BY start_ns, event_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), since_ns) AS idle_from_ns,
        if(issued_ns IS NULL, NULL, least(issued_ns, start_ns)) AS launched_ns
    FROM stg_steady_work
),
totals AS (
    SELECT run, source_id, sum(COLUMNS('^(span_ns|pieces|launches|work_ns)$'))::BIGINT
    FROM (
        SELECT
            run, source_id, max(end_ns) - coalesce(since_ns, min(start_ns)) AS span_ns, count(*) AS pieces,
            count(DISTINCT launch_ns) AS launches, sum(end_ns - start_ns) FILTER (kind <> 'communication') AS work_ns
        FROM swept
        GROUP BY run, source_id, since_ns
    )
    GROUP BY ALL
),
calls AS NOT MATERIALIZED (
    SELECT * FROM stg_spans WHERE (role IN ('operator', 'runtime')) IS TRUE AND NOT starts_with(name, 'ProfilerStep#')
),
syncs AS MATERIALIZED (
    SELECT run, source_id, pid, tid, parent_id, name, start_ns, end_ns
    FROM calls
    WHERE role = 'runtime' AND regexp_extract(name, 'Synchronize|^(cuda|hip)Memcpy(WithStream|DtoH)?$') <> ''
),
-- One row per moment at which something changes on a thread. Each kind fills a column, which is carried forward.
moments AS (
    SELECT run, source_id, launch_pid AS pid, coalesce(caller_tid, launch_tid) AS tid,
        unnest([idle_from_ns, launched_ns]) AS at_ns, {from_ns: idle_from_ns, until_ns: launched_ns} AS wait
    FROM swept
    LEFT JOIN stg_autograd_threads USING (run, source_id, launch_pid, launch_tid)
    WHERE launched_ns > idle_from_ns
    UNION ALL BY NAME
    SELECT run, source_id, pid, tid, at_ns, {name: coalesce(rule_marker(name) || ' steps', name)} AS range
    FROM stg_innermost_ranges
    WHERE kind = 'annotation'
    UNION ALL BY NAME
    SELECT run, source_id, pid, tid, at_ns,
        max({until_ns: end_ns, name: name}) OVER (PARTITION BY source_id, pid, tid ORDER BY at_ns) AS call
    FROM (SELECT *, unnest([start_ns, end_ns]) AS at_ns FROM calls WHERE dur_ns >= 1_000_000)
    UNION ALL BY NAME
    SELECT run, source_id, pid, tid, start_ns AS at_ns,
        {until_ns: end_ns, name: name || coalesce(' in ' || replace(parent, '_local_scalar_dense', 'item'), '')} AS sync
    FROM syncs
    LEFT JOIN (
        SELECT source_id, event_id AS parent_id, name AS parent
        FROM calls SEMI JOIN syncs ON syncs.source_id = calls.source_id AND syncs.parent_id = calls.event_id
        WHERE role = 'operator'
    ) USING (source_id, parent_id)
),
pieces AS (
    SELECT
        run, source_id, at_ns, lead(at_ns) OVER in_order - at_ns AS dur_ns,
        last_value(if(at_ns = wait.from_ns, wait, NULL) IGNORE NULLS) OVER in_order AS open_wait,
        last_value(range IGNORE NULLS) OVER in_order AS open_range,
        last_value(call IGNORE NULLS) OVER in_order AS open_call,
        last_value(sync IGNORE NULLS) OVER in_order AS last_sync
    FROM moments
    WINDOW in_order AS (PARTITION BY source_id, pid, tid ORDER BY at_ns ROWS UNBOUNDED PRECEDING)
),
causes AS (
    SELECT
        run, source_id, coalesce(open_range.name, if(at_ns < open_call.until_ns, open_call.name, NULL)) AS activity,
        sync, sum(dur_ns)::BIGINT AS wait_ns,
        max(open_wait.until_ns - open_wait.from_ns) AS longest_ns,
        -- A short wait is no longer than an operator and its launch would take.
        sum(dur_ns) FILTER (open_wait.until_ns - open_wait.from_ns < 500_000 AND sync IS NULL)::BIGINT AS short_ns
    FROM (SELECT *, if(last_sync.until_ns >= open_wait.from_ns, last_sync.name, NULL) AS sync FROM pieces)
    WHERE at_ns < open_wait.until_ns AND dur_ns > 0
    GROUP BY ALL
)
SELECT * FROM totals LEFT JOIN causes USING (run, source_id);

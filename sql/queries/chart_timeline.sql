-- The bars of the timeline's lanes.
WITH typical AS MATERIALIZED (
    SELECT *, span_ns * shown / {pixels} AS pixel_ns
    FROM (VALUES {picked})
        AS picked(run, source_id, rank, marker, step, from_ns, until_ns, shift_ns, span_ns, shown, ranks, is_culprit)
),
-- Ranks that wait for each other share one path.
path AS MATERIALIZED (
    SELECT segments.*
    FROM (
        SELECT source_id, kind, name, event_id, start_ns, dur_ns, thread_id FROM _path_segments
        WHERE {sources} AND source_id NOT IN (SELECT source_id FROM typical SEMI JOIN _job_path USING (run))
        UNION ALL
        SELECT source_id, kind, name, event_id, start_ns, dur_ns, if(kind IN ('host', 'launch'), thread_id, NULL)
        FROM (FROM _job_path WHERE {sources})
        LEFT JOIN (SELECT source_id, mode(thread_id) AS thread_id FROM _path_segments WHERE {sources} GROUP BY ALL)
            USING (source_id)
    ) AS segments
    JOIN typical USING (source_id)
    WHERE start_ns >= from_ns AND start_ns < until_ns
),
loads AS MATERIALIZED (SELECT thread_id, start_ns, end_ns, loader FROM _host_periods
    WHERE {sources} AND loader IS NOT NULL),
-- The host's part of the path is cut where a data loader starts or ends, so that the loader can be named.
path_pieces AS (
    SELECT * EXCLUDE (start_ns, dur_ns),
        lead(at_ns, 1, start_ns + dur_ns) OVER (PARTITION BY source_id, start_ns ORDER BY at_ns) AS end_ns
    FROM (
        SELECT *, start_ns AS at_ns FROM path
        UNION
        SELECT path.*, at_ns
        FROM (SELECT thread_id, unnest([start_ns, end_ns]) AS at_ns FROM loads) AS cuts
        ASOF JOIN path ON path.thread_id = cuts.thread_id AND at_ns > start_ns
        WHERE kind = 'host' AND at_ns < start_ns + dur_ns
    )
),
calls AS MATERIALIZED (SELECT * FROM collective_calls WHERE {sources}),
work AS MATERIALIZED (
    SELECT
        source_id, event_id, start_ns, start_ns + dur_ns AS end_ns, if(kind = 'fill', 'copy', kind) AS kind,
        if(kind = 'communication', collective, nullif(op, name)) AS operator, name AS kernel,
        if(op = name, NULL, input_shapes) AS input_shapes, module,
        if(kind = 'communication', 'communication', 'stream') AS place,
        concat(
            if(kind = 'communication', 'communication, ', ''),
            if(count(DISTINCT device) OVER (PARTITION BY source_id) > 1, 'device ' || device || ', ', ''),
            'stream ', stream
        ) AS lane
    FROM (SELECT * EXCLUDE (until_ns) FROM device_work WHERE {sources})
    JOIN typical USING (source_id)
    LEFT JOIN _signatures USING (source_id, signature)
    LEFT JOIN (SELECT source_id, event_id, collective FROM calls) USING (source_id, event_id)
    WHERE start_ns + dur_ns > from_ns AND start_ns < until_ns
),
host AS MATERIALIZED (
    SELECT source_id, start_ns, end_ns, name, thread_id, place
    FROM (
        SELECT source_id, start_ns, start_ns + dur_ns AS end_ns, name, thread_id, 'host' AS place
        FROM spans
        ANTI JOIN (SELECT source_id, step_id AS event_id FROM steps) USING (source_id, event_id)
        -- A session's span would hide the nodes inside it.
        WHERE {sources} AND role IN ('operator', 'runtime', 'other')
            AND coalesce(activity, '') NOT IN ('session', 'collective')
        UNION ALL
        SELECT source_id, at_ns, least(until_ns, lead(at_ns) OVER (PARTITION BY thread_id ORDER BY at_ns)), name,
            thread_id,
            if(name IS NULL OR name IN (SELECT kernel FROM calls), NULL, 'ranges')
        FROM _open_ranges
        WHERE {sources}
    )
    JOIN (SELECT source_id, from_ns, until_ns FROM typical) USING (source_id)
    WHERE end_ns > from_ns AND start_ns < until_ns AND place IS NOT NULL
),
threads AS MATERIALIZED (
    SELECT
        thread_id, row_number() OVER (PARTITION BY source_id ORDER BY sum(path_ns) DESC, count(*) DESC, pid, tid)
            AS thread,
        if(thread = 1, 'host', 'host thread ' || thread) AS thread_name
    FROM (SELECT thread_id, 0 AS path_ns FROM host UNION ALL SELECT thread_id, dur_ns FROM path)
    JOIN _threads USING (thread_id)
    GROUP BY source_id, thread_id, pid, tid
),
drawn AS (
    SELECT * EXCLUDE (event_id) FROM work
    UNION ALL BY NAME
    SELECT source_id, start_ns, end_ns, place, thread, 'host' AS kind, name AS operator,
        thread_name || if(place = 'ranges', ' ranges', '') AS lane
    FROM host JOIN threads USING (thread_id)
    UNION ALL BY NAME
    SELECT source_id, start_ns, start_ns + dur_ns AS end_ns, 'communication' AS place, 'communication' AS kind,
        'communication' AS lane, collective AS operator
    FROM calls WHERE calls.place = 'host'
    UNION ALL BY NAME
    SELECT
        path.source_id, at_ns AS start_ns, path.end_ns, path.kind, 'path' AS place, 'critical path' AS lane,
        coalesce(operator, if(path.kind = 'host' AND at_ns < loads.end_ns, loader, NULL),
            if(kernel IS NULL, name, NULL)) AS operator,
        kernel, input_shapes, module, coalesce(lane, thread_name, if(path.kind = 'communication', path.kind, NULL))
            AS runs_on
    FROM path_pieces AS path
    ASOF LEFT JOIN loads ON loads.thread_id = path.thread_id AND at_ns >= loads.start_ns
    LEFT JOIN work ON work.source_id = path.source_id AND work.event_id = path.event_id
    LEFT JOIN threads ON threads.thread_id = path.thread_id
),
-- A lane shows one thing at a time: the outermost operator, and of overlapping work the earlier.
flat AS (
    SELECT
        drawn.* REPLACE (
            greatest(start_ns, from_ns, max(end_ns) OVER earlier) - from_ns AS start_ns,
            least(end_ns, until_ns) - from_ns AS end_ns
        ),
        end_ns - start_ns AS whole_ns, pixel_ns
    FROM drawn JOIN typical USING (source_id)
    WINDOW earlier AS (PARTITION BY source_id, lane ORDER BY start_ns, end_ns DESC, operator, kernel
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
grouped AS (
    SELECT
        *, end_ns - start_ns >= {narrow} * pixel_ns AS is_wide,
        sum(is_wide::INTEGER) OVER (PARTITION BY source_id, lane ORDER BY start_ns) AS wide_before,
        if(is_wide, -1, floor(start_ns / (2 * {narrow} * pixel_ns))) AS stretch
    FROM flat
    WHERE end_ns > start_ns
),
by_name AS (
    SELECT
        source_id, place, lane, thread, wide_before, stretch, kind, operator, kernel, input_shapes, module, runs_on,
        min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(end_ns - start_ns) AS name_ns,
        sum(whole_ns) AS whole_ns, count(*) AS spans
    FROM grouped
    GROUP BY ALL
),
bars AS MATERIALIZED (
    SELECT
        source_id, place, lane, thread, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
        sum(name_ns)::BIGINT AS busy_ns, sum(whole_ns)::BIGINT AS whole_ns, sum(spans)::BIGINT AS spans,
        max({kind_ns: kind_ns, name_ns: name_ns, kind: kind, operator: operator, kernel: kernel,
            input_shapes: input_shapes, module: module, runs_on: runs_on}) AS most
    FROM (
        SELECT *, sum(name_ns) OVER (PARTITION BY source_id, lane, wide_before, stretch, kind) AS kind_ns FROM by_name
    )
    GROUP BY source_id, place, lane, thread, wide_before, stretch
),
lanes AS (
    SELECT source_id, lane, count(*) OVER (PARTITION BY source_id) AS lanes
    FROM bars
    GROUP BY source_id, place, lane, thread
    QUALIFY coalesce(thread <= {threads},
        row_number() OVER (PARTITION BY source_id, place ORDER BY sum(busy_ns) DESC, lane) <= {streams})
)
SELECT
    run, rank, marker, step, span_ns AS step_ns, ranks, is_culprit::BOOLEAN AS is_culprit, lanes, place, lane,
    start_ns + shift_ns AS start_ns, end_ns + shift_ns AS end_ns, busy_ns, whole_ns, spans,
    most.kind, most.operator, most.input_shapes, most.module, most.kernel, most.runs_on
FROM bars JOIN lanes USING (source_id, lane) JOIN typical USING (source_id)
UNION ALL BY NAME
SELECT run, marker, 'summary' AS place, kind, step_ns AS mean_ns, share
FROM critical_path_summary AS summary
WHERE {chosen} AND (run, marker) IN (SELECT (run, marker::VARCHAR) FROM typical)
ORDER BY run, rank, place, lane, start_ns, kind;

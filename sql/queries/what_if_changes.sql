-- What one scale changes, in the form of _changes. A range or an operator takes the kernels and copies that it launched
-- with it. A collective is changed only by its own names, since no range around it makes it faster.
WITH chosen AS (SELECT source_id FROM timelines WHERE run = {run} AND ({rank} IS NULL OR rank = {rank})),
matched AS MATERIALIZED (
    SELECT source_id, thread_id, event_id, name, start_ns, start_ns + dur_ns AS end_ns, activity,
        max(end_ns) OVER (PARTITION BY thread_id ORDER BY start_ns) AS covered_ns
    FROM spans SEMI JOIN chosen USING (source_id)
    WHERE run = {run} AND role <> 'unknown' AND activity IS DISTINCT FROM 'collective'
        AND (regexp_matches(name, {pattern}) OR regexp_matches(module, {pattern}))
),
work AS NOT MATERIALIZED (
    SELECT work.*, launch_ns < covered_ns AS is_inside
    FROM (FROM device_work SEMI JOIN chosen USING (source_id) WHERE run = {run}) AS work
    ASOF LEFT JOIN matched ON matched.thread_id = work.thread_id AND launch_ns >= matched.start_ns
),
named AS MATERIALIZED (
    SELECT source_id, event_id, kind, start_ns + dur_ns - own_ns AS start_ns, work.start_ns + dur_ns AS end_ns
    FROM work
    WHERE (is_inside AND kind <> 'communication') OR regexp_matches(name, {pattern})
        OR regexp_matches(family, {pattern})
        OR regexp_matches(operator, {pattern}) OR (is_replayed AND regexp_matches(module, {pattern}))
),
changes AS (
    SELECT source_id, thread_id, start_ns, end_ns FROM matched
    UNION ALL BY NAME
    SELECT * EXCLUDE (kind) FROM named ANTI JOIN _transfers USING (source_id, event_id)
    UNION ALL BY NAME
    SELECT source_id, event_id, ready_ns AS start_ns, end_ns
    FROM _transfers SEMI JOIN chosen USING (source_id)
    JOIN (SELECT source_id, event_id, collective, kernel FROM collective_calls) USING (source_id, event_id)
    WHERE regexp_matches(collective, {pattern}) OR regexp_matches(kernel, {pattern})
        OR regexp_matches('communication', {pattern})
        OR (source_id, event_id) IN (SELECT (source_id, event_id) FROM named)
    UNION ALL BY NAME
    -- What is removed no longer waits for the device.
    SELECT syncs.source_id, syncs.thread_id, syncs.event_id, syncs.start_ns, syncs.end_ns
    FROM syncs ASOF JOIN matched ON matched.thread_id = syncs.thread_id AND syncs.start_ns >= matched.start_ns
    WHERE {factor} = 0 AND syncs.end_ns <= covered_ns AND waits_for IN ('device', 'stream', 'copy') AND NOT is_inferred
)
SELECT *, {factor} AS factor FROM changes;

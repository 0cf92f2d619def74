-- One row per host call that waited for the device, with the work whose end let it return. A call on autograd's thread
-- counts for the thread that called backward.
CREATE VIEW stg_blocking_calls AS
WITH syncs AS (
    SELECT run, source_id, pid AS launch_pid, tid AS launch_tid, start_ns, end_ns
    FROM stg_spans
    WHERE role = 'runtime' AND regexp_matches(name, '(?i:synchronize)|^(cuda|hip)(Free|Memcpy(WithStream|[HD]to[HD])?)$')
),
calls AS (
    SELECT syncs.*, work.event_id AS work_id, work.end_ns AS resumed_ns
    FROM syncs
    ASOF JOIN (SELECT source_id, event_id, end_ns FROM stg_launched_work WHERE dur_ns > 0) AS work
        ON work.source_id = syncs.source_id AND syncs.end_ns >= work.end_ns
    WHERE work.end_ns > syncs.start_ns
    UNION ALL
    -- A copy to or from pageable memory blocks, though its call is named Async.
    SELECT run, source_id, launch_pid, launch_tid, launch_ns, launch_ns + launch_dur_ns, event_id, end_ns
    FROM stg_launched_work
    WHERE kind = 'copy' AND contains(launch, 'Async') AND dur_ns > 0 AND start_ns >= launch_ns
        AND end_ns <= launch_ns + launch_dur_ns AND NOT regexp_matches(name, 'DtoD|Pinned')
)
SELECT source_id, launch_pid AS pid, coalesce(caller_tid, launch_tid) AS tid, start_ns, end_ns, work_id, resumed_ns
FROM calls
LEFT JOIN stg_autograd_threads USING (run, source_id, launch_pid, launch_tid);

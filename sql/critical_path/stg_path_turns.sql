-- One row per moment at which a source's critical path turns to another piece of device work, to a launch, or to the
-- host. The walk goes backwards from the last step's finish, a whole chain of work at a time.
CREATE VIEW stg_path_turns AS
WITH RECURSIVE work AS MATERIALIZED (SELECT * FROM stg_work_causes),
blocking AS MATERIALIZED (SELECT * FROM stg_blocking_calls),
finishes AS MATERIALIZED (
    SELECT source_id, unnest(max(last_span))
    FROM (
        SELECT source_id, last_span FROM stg_unmarked_extents
        UNION ALL SELECT source_id, (end_ns, false, event_id, pid, tid) FROM stg_step_markers
        UNION ALL
        SELECT source_id, (max(end_ns), true, arg_max(event_id, end_ns), NULL, NULL)
        FROM stg_launched_work WHERE marker_id IS NOT NULL GROUP BY source_id
    )
    GROUP BY source_id
),
-- The path can enter a chain only at work that something else waited for. The finish is the entry -1.
entries AS (
    SELECT entry.source_id, entry.event_id AS entry_id, entry.start_ns AS entry_ns, entry.chain_id, head.awaited_id,
        head.launched_ns
    FROM work AS entry
    SEMI JOIN (
        SELECT source_id, awaited_id AS event_id FROM work WHERE awaited_id IS NOT NULL
        UNION ALL SELECT source_id, work_id FROM blocking
        UNION ALL SELECT source_id, event_id FROM finishes
    ) USING (source_id, event_id)
    JOIN (SELECT * FROM work WHERE event_id = chain_id) AS head USING (source_id, chain_id)
),
launched AS (
    SELECT entries.*, launch_id, launch, launch_pid AS pid, coalesce(caller_tid, launch_tid) AS tid
    FROM (SELECT *, event_id AS chain_id FROM stg_launched_work)
    JOIN entries USING (source_id, chain_id)
    LEFT JOIN stg_autograd_threads USING (source_id, launch_pid, launch_tid)
    UNION ALL BY NAME
    SELECT source_id, -1 AS entry_id, if(is_work, event_id, NULL) AS awaited_id, end_ns AS launched_ns, pid, tid FROM finishes
),
links AS MATERIALIZED (
    SELECT
        launched.*, awaited_id IS NULL AND launched_ns IS NOT NULL AS is_from_host, coalesce(awaited_id, work_id) AS next_id,
        resumed_ns, resumed_ns - blocking.start_ns AS blocked_ns
    FROM launched
    ASOF LEFT JOIN blocking ON blocking.source_id = launched.source_id AND blocking.pid = launched.pid
        AND blocking.tid = launched.tid AND launched_ns >= blocking.end_ns
),
-- Pointer doubling: in round k each entry knows the one 2^k links back, and the first 2^k on the path are marked.
jumps AS (
    SELECT source_id, entry_id, next_id, entry_id = -1 AS is_on_path FROM links WHERE next_id IS NOT NULL
    UNION ALL
    SELECT own.source_id, own.entry_id, far.next_id, own.is_on_path OR marked.next_id IS NOT NULL
    FROM jumps AS own
    JOIN jumps AS far ON far.source_id = own.source_id AND far.entry_id = own.next_id
    LEFT JOIN (SELECT source_id, next_id FROM jumps WHERE is_on_path) AS marked
        ON marked.source_id = own.source_id AND marked.next_id = own.entry_id
),
visits AS MATERIALIZED (
    SELECT * FROM links
    WHERE entry_id = -1 OR (source_id, entry_id) IN (SELECT (source_id, next_id) FROM jumps WHERE is_on_path)
),
passed AS (
    SELECT work.source_id, event_id, is_inferred
    FROM work
    JOIN visits USING (source_id, chain_id)
    WHERE (start_ns, event_id) <= (entry_ns, entry_id) AND end_ns > start_ns
)
SELECT
    source_id, start_ns AS at_ns, end_ns AS until_ns, if(kind = 'fill', 'copy', kind) AS kind, name, event_id, device AS pid,
    stream AS tid, is_inferred, 2 AS precedence
FROM stg_launched_work
JOIN passed USING (source_id, event_id)
UNION ALL BY NAME
SELECT source_id, launched_ns AS at_ns, 'launch' AS kind, launch AS name, launch_id AS event_id, pid, tid, 1 AS precedence
FROM visits
WHERE is_from_host AND entry_id >= 0
UNION ALL BY NAME
SELECT source_id, coalesce(resumed_ns, -(1::BIGINT << 60)) AS at_ns, 'host' AS kind, pid, tid, blocked_ns, 0 AS precedence
FROM visits
WHERE is_from_host;

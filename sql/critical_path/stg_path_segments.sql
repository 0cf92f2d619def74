-- One row per segment of the critical path, split at the boundaries of steps and of data loading. Host segments have no
-- name yet: naming them sorts every operator, and advice does not need it.
-- Stored per source.
CREATE VIEW stg_path_segments AS
WITH turns AS MATERIALIZED (SELECT * FROM stg_path_turns),
loading AS (
    SELECT source_id, pid, tid, start_ns, end_ns, name
    FROM stg_spans
    WHERE regexp_extract(name,
            '^enumerate\(Data|^\W*data[_ ]?(load|fetch)|dataloader\W?_*next|^(load|get|next|fetch)[_ ]?(data|batch)', 0, 'i') <> ''
        AND (role IN ('annotation', 'operator', 'other')) IS TRUE
),
-- Each kind of event sets one column, which is carried forward. An event that sets none only splits a segment.
moments AS (
    SELECT source_id, unnest([at_ns, until_ns]) AS at_ns, precedence, event_id, unnest([turns, NULL]) AS turn
    FROM turns
    UNION ALL BY NAME
    SELECT source_id, unnest([from_ns, until_ns]) AS at_ns, unnest([steps, NULL]) AS part FROM stg_path_steps AS steps
    UNION ALL BY NAME
    SELECT source_id, unnest([start_ns, end_ns]) AS at_ns, unnest([widest, NULL]) AS load
    FROM (
        SELECT *, max({end_ns: end_ns, pid: pid, tid: tid, name: name})
            OVER (PARTITION BY source_id, pid, tid ORDER BY start_ns) AS widest
        FROM loading
        SEMI JOIN (SELECT source_id, pid, tid FROM turns WHERE kind = 'host') USING (source_id, pid, tid)
    )
),
pieces AS (
    SELECT
        at_ns, lead(at_ns) OVER in_order - at_ns AS dur_ns,
        last_value(turn IGNORE NULLS) OVER in_order AS open_turn,
        last_value(part IGNORE NULLS) OVER in_order AS open_part,
        last_value(load IGNORE NULLS) OVER in_order AS open_load
    FROM moments
    WHERE at_ns IS NOT NULL
    WINDOW in_order AS (PARTITION BY source_id ORDER BY at_ns, precedence, event_id ROWS UNBOUNDED PRECEDING)
),
segments AS (
    SELECT *, if(at_ns >= open_turn.until_ns, NULL, open_turn) AS turn
    FROM pieces
    WHERE dur_ns > 0 AND at_ns < open_part.until_ns
)
SELECT
    open_part.run, open_part.source_id, open_part.rank, open_part.marker, open_part.step,
    coalesce(turn.kind, 'gap') AS kind, turn.name, turn.event_id, at_ns AS start_ns, dur_ns, turn.pid, turn.tid,
    coalesce(turn.is_inferred, false) AS is_inferred,
    -- On the first segment after a sync: how long the sync blocked the host.
    if(at_ns = turn.at_ns, turn.blocked_ns, NULL) AS blocked_ns,
    CASE WHEN turn.kind = 'host' AND at_ns < open_load.end_ns AND (open_load.pid, open_load.tid) = (turn.pid, turn.tid)
        THEN open_load.name
    END AS loader
FROM segments;

-- One row per moment at which the innermost open range of a kind changes on a thread, for ASOF joins. The kinds are
-- annotation, module and nccl. A plain ASOF join on starts would pick ranges that have already ended.
-- Stored per source.
CREATE VIEW stg_innermost_ranges AS
WITH ranges AS (
    SELECT
        *,
        CASE
            WHEN regexp_matches(name, '^[nxh]ccl:[^:]') THEN 'nccl'
            WHEN starts_with(name, 'nn.Module: ') THEN 'module'
            ELSE 'annotation'
        END AS kind
    FROM stg_spans
    WHERE dur_ns > 0 AND NOT starts_with(name, 'ProfilerStep#') AND (
        category = 'user_annotation'
        -- Older traces and Ascend traces put PyTorch's own ranges in the operator category.
        OR (category IN ('python_function', 'Operator', 'cpu_op')
            AND regexp_matches(name, '^(nn\.Module: |[nxh]ccl:[^:]|enumerate\(Data|Optimizer\.\w+#)'))
    )
),
edges AS (
    SELECT run, source_id, pid, tid, kind, event_id, name, end_ns, unnest([start_ns, end_ns]) AS at_ns,
        unnest([1, -1]) AS change
    FROM ranges
),
depths AS (
    SELECT *, sum(change) OVER in_order AS depth, row_number() OVER in_order AS place
    FROM edges
    WINDOW in_order AS (PARTITION BY run, source_id, pid, tid, kind ORDER BY at_ns, change, end_ns DESC, event_id
        ROWS UNBOUNDED PRECEDING)
),
-- After a range opens or closes, the innermost range is the last one that opened at the resulting depth.
opened AS (
    SELECT
        run, source_id, pid, tid, kind, at_ns, place,
        last_value(if(change = 1, {range_id: event_id, name: name, until_ns: end_ns}, NULL) IGNORE NULLS)
            OVER (PARTITION BY run, source_id, pid, tid, kind, depth ORDER BY place ROWS UNBOUNDED PRECEDING) AS range
    FROM depths
)
SELECT run, source_id, pid, tid, kind, at_ns, unnest(range)
FROM opened
QUALIFY place = max(place) OVER (PARTITION BY run, source_id, pid, tid, kind, at_ns);

-- One row per device and scope (a whole source, the work that one step launched, or a stretch of the steady state),
-- with the lengths of the unions of its work. Spans are taken in start order, and each adds the part that extends past
-- the latest end so far.
CREATE VIEW stg_device_unions AS
WITH work AS (
    SELECT 'source' AS scope, run, source_id, rank, device, NULL::BIGINT AS marker_id, NULL::BIGINT AS step,
        event_id, kind, start_ns, end_ns
    FROM stg_launched_work
    UNION ALL
    SELECT 'step', run, source_id, rank, device, marker_id, step, event_id, kind, start_ns, end_ns
    FROM stg_launched_work
    WHERE marker_id IS NOT NULL
    UNION ALL
    SELECT 'steady', run, source_id, rank, device, since_ns, NULL, event_id, kind, start_ns, end_ns FROM stg_steady_work
),
swept AS (
    SELECT
        *,
        end_ns - greatest(start_ns, max(end_ns) OVER before) AS new_ns,
        end_ns - greatest(start_ns, max(if(kind = 'compute', end_ns, NULL)) OVER before) AS new_compute_ns,
        end_ns - greatest(start_ns, max(if(kind = 'communication', end_ns, NULL)) OVER before) AS new_comm_ns,
        end_ns - greatest(start_ns, max(if(kind IN ('compute', 'communication'), end_ns, NULL)) OVER before)
            AS new_kernel_ns,
        end_ns - greatest(start_ns, max(if(kind IN ('copy', 'fill'), end_ns, NULL)) OVER before) AS new_copy_ns
    FROM work
    WINDOW before AS (PARTITION BY scope, run, source_id, device, marker_id ORDER BY start_ns, event_id
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
),
unions AS (
    SELECT
        scope, run, source_id, rank, device, marker_id, step,
        max(end_ns) - min(start_ns) AS span_ns,
        sum(greatest(new_ns, 0))::BIGINT AS busy_ns,
        sum(if(kind = 'compute', greatest(new_compute_ns, 0), 0))::BIGINT AS compute_ns,
        sum(if(kind = 'communication', greatest(new_comm_ns, 0), 0))::BIGINT AS comm_ns,
        sum(if(kind IN ('compute', 'communication'), greatest(new_kernel_ns, 0), 0))::BIGINT AS kernel_ns,
        sum(if(kind IN ('copy', 'fill'), greatest(new_copy_ns, 0), 0))::BIGINT AS copy_ns
    FROM swept
    GROUP BY ALL
)
SELECT
    scope, marker_id, run, source_id, rank, device, step, span_ns, busy_ns,
    span_ns - busy_ns AS idle_ns,
    compute_ns, comm_ns, copy_ns,
    compute_ns + comm_ns - kernel_ns AS overlap_ns,
    kernel_ns - compute_ns AS exposed_comm_ns,
    busy_ns - kernel_ns AS exposed_copy_ns
FROM unions;

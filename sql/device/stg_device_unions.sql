-- One row per device and scope (a whole source, the work that one step launched, or a stretch of the steady state),
-- with the lengths of the unions of its work. A union does not depend on which start belongs to which end. So both are
-- sorted apart, and each pair adds the part that extends past the previous end.
CREATE VIEW stg_device_unions AS
WITH work AS (
    SELECT 'source' AS scope, run, source_id, rank, device, NULL::BIGINT AS marker_id, NULL::BIGINT AS step,
        kind, start_ns, end_ns
    FROM stg_launched_work
    UNION ALL
    SELECT 'step', run, source_id, rank, device, marker_id, step, kind, start_ns, end_ns
    FROM stg_launched_work
    WHERE marker_id IS NOT NULL
    UNION ALL
    SELECT 'steady', run, source_id, rank, device, since_ns, NULL, kind, start_ns, end_ns FROM stg_steady_work
),
by_kind AS (
    SELECT scope, run, source_id, rank, device, marker_id, step, kind, list(start_ns) AS starts, list(end_ns) AS ends
    FROM work
    GROUP BY ALL
),
sorted AS (
    SELECT
        scope, run, source_id, rank, device, marker_id, step, class,
        list_sort(flatten(list(starts))) AS starts, list_sort(flatten(list(ends))) AS ends
    FROM (SELECT *, unnest(if(kind IN ('copy', 'fill'), ['busy', 'copy'], ['busy', 'kernel', kind])) AS class FROM by_kind)
    GROUP BY ALL
),
lengths AS (
    SELECT
        * EXCLUDE (starts, ends), ends[-1] - starts[1] AS span_ns,
        list_sum(list_transform(ends, lambda end_ns, i: end_ns - greatest(starts[i], ends[i - 1])))::BIGINT AS length_ns
    FROM sorted
),
unions AS (
    SELECT
        scope, run, source_id, rank, device, marker_id, step, max(span_ns) AS span_ns,
        max(if(class = 'busy', length_ns, 0)) AS busy_ns,
        max(if(class = 'compute', length_ns, 0)) AS compute_ns,
        max(if(class = 'communication', length_ns, 0)) AS comm_ns,
        max(if(class = 'kernel', length_ns, 0)) AS kernel_ns,
        max(if(class = 'copy', length_ns, 0)) AS copy_ns
    FROM lengths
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

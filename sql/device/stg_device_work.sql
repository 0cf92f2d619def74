-- One row per kernel, copy or fill on a device, for every vendor, with its launch if that is in the file. This is the
-- one place that says what kind of work it is: by its category, then by evidence of communication, then by its name's
-- rule.
CREATE VIEW stg_device_work AS
WITH names AS MATERIALIZED (
    SELECT
        run, name, own_name, rule_family(own_name, namespace, template) AS named_family,
        rule_acts_as(own_name, namespace, template) AS acts_as
    FROM stg_kernel_names
),
traces AS (
    SELECT source_id, (properties ->> 'base_time_ns')::BIGINT AS base_ns, properties ->> 'device' AS only_device
    FROM raw_sources
),
launches AS MATERIALIZED (SELECT * FROM stg_launches),
launchers AS (
    SELECT source_id, event_id AS launch_parent_id, true AS is_launched_to_communicate
    FROM raw_trace_events
    WHERE rule_is_launcher(name) AND (ph IN ('X', 'B')) IS TRUE
)
SELECT
    spans.* EXCLUDE (role, args), own_name, acts_as,
    launches.* EXCLUDE (source_id, correlation),
    coalesce(only_device, pid) AS device,
    -- ONNX Runtime gives all its kernels one thread.
    if(tid = '-1', coalesce(spans.args ->> 'stream', tid), replace(tid, 'stream ', '')) AS stream,
    CASE
        WHEN category IN ('gpu_memset', 'Memset') THEN 'fill'
        WHEN category IN ('gpu_memcpy', 'Memcpy') THEN 'copy'
        WHEN named_family IN ('communication', 'copy', 'fill') THEN named_family
        WHEN is_launched_to_communicate OR contains(spans.args, '"Collective name"') THEN 'communication'
        ELSE 'compute'
    END AS kind,
    if(kind = 'compute', coalesce(named_family, 'unknown'), kind) AS family,
    -- A compute kernel's arguments are most of a trace's text, and of use only where they name its operator.
    if(kind <> 'compute' OR tid = '-1' OR contains(spans.args, '"Operator name"'), spans.args, NULL) AS args,
    -- Correlations count up, so the launch of such work came before the recording began.
    coalesce(launch_id IS NULL AND correlation < first_correlation, false) AS is_queued_before
FROM stg_spans AS spans
LEFT JOIN names USING (run, name)
LEFT JOIN traces USING (source_id)
LEFT JOIN (SELECT source_id, min(correlation) AS first_correlation FROM launches GROUP BY ALL) USING (source_id)
LEFT JOIN launches USING (source_id, correlation)
LEFT JOIN launchers USING (source_id, launch_parent_id)
WHERE role = 'device' AND named_family IS DISTINCT FROM 'wait'
    -- ts 0 with dur 0 means that it was never timed.
    AND NOT (dur_ns = 0 AND start_ns = base_ns);

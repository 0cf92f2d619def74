-- One row per communication kernel, with the arguments that describe its call, wherever the trace has them: on the
-- kernel, on the operator around its launch, on the nccl:* range around that, or on the sends and receives before it.
CREATE VIEW stg_communication_kernels AS
WITH work AS MATERIALIZED (
    SELECT
        work.run, work.source_id, rank, event_id, step, work.name, acts_as, args, start_ns, dur_ns,
        launch_ns, launch_pid, launch_tid,
        if(launch_ns < ranges.until_ns, ranges.name[6:], NULL) AS range_name,
        -- A range around several kernels does not say what each of them moved.
        if(launch_ns < ranges.until_ns AND count(*) OVER (PARTITION BY work.run, work.source_id, range_id) = 1,
            range_id, NULL) AS own_range_id
    FROM (SELECT * FROM stg_launched_work WHERE kind = 'communication') AS work
    ASOF LEFT JOIN (SELECT * FROM stg_innermost_ranges WHERE kind = 'nccl') AS ranges
        ON ranges.source_id = work.source_id AND ranges.pid = launch_pid AND ranges.tid = launch_tid
        AND launch_ns >= ranges.at_ns
),
described AS MATERIALIZED (
    SELECT source_id, event_id, name, pid, tid, start_ns, end_ns, args
    FROM stg_spans
    WHERE regexp_extract(name, '^(record_param_comms$|[nxh]ccl:[^:])') <> '' AND (role IN ('operator', 'annotation')) IS TRUE
),
-- Each operator, with the next kernel that its thread launched.
operators AS MATERIALIZED (
    SELECT
        described.source_id, work.event_id, described.args, launch_ns <= end_ns AS holds_launch,
        rule_collective(described.args ->> 'Collective name') AS collective
    FROM described
    ASOF JOIN work ON work.source_id = described.source_id AND launch_pid = pid AND launch_tid = tid
        AND described.start_ns <= launch_ns
    WHERE described.name = 'record_param_comms'
),
-- As in nccl-tests, a batch's size is that of one direction.
batches AS (
    SELECT source_id, event_id, max(size_bytes) AS batch_bytes, any_value(args) AS batch_args
    FROM (
        SELECT
            source_id, event_id, any_value(args) AS args,
            try_cast(sum(try_cast(args ->> 'In msg nelems' AS BIGINT)::HUGEINT * element_bytes) AS BIGINT) AS size_bytes,
            count(*) = count(try_cast(args ->> 'In msg nelems' AS BIGINT) + 0 * element_bytes) AS is_sized
        FROM operators
        LEFT JOIN stg_dtype_sizes ON dtype = regexp_replace(args ->> 'dtype', '^Float8_.*', 'Float8')
        WHERE collective IN ('send', 'recv') AND NOT holds_launch
        GROUP BY source_id, event_id, collective
    )
    GROUP BY ALL
    HAVING bool_and(is_sized)
),
kernels AS (
    SELECT
        work.*, operator_args, range_args, batch_bytes, batch_args,
        if(contains(work.args, '"Collective name"'), work.args, operator_args) AS call_args,
        coalesce(call_args ->> 'Collective name', range_name) AS written_name,
        acts_as = 'send_recv' AND (written_name = 'coalesced' OR (written_name IS NULL AND batch_bytes IS NOT NULL))
            AS is_batch
    FROM work
    LEFT JOIN (SELECT source_id, event_id AS own_range_id, args AS range_args FROM described) USING (source_id, own_range_id)
    LEFT JOIN (SELECT source_id, event_id, any_value(args) AS operator_args FROM operators WHERE holds_launch GROUP BY ALL)
        USING (source_id, event_id)
    LEFT JOIN batches USING (source_id, event_id)
)
SELECT
    run, source_id, rank, event_id, step, start_ns, dur_ns, launch_ns, acts_as,
    try_cast(coalesce(call_args ->> 'Seq', operator_args ->> 'Seq') AS UBIGINT) AS sequence,
    regexp_replace(replace(name, '(anonymous namespace)::', ''), '(<.*?>)?\(.*', '\1') AS kernel,
    if(is_batch, 'batch_op_issue', written_name) AS written_name,
    if(is_batch, json_object('dtype', batch_args -> 'dtype'), call_args) AS call_args,
    -- Some profilers record a size in bytes, and no dtype.
    coalesce(try_cast(args ->> 'bytes' AS BIGINT),
        if(is_batch AND (own_range_id IS NOT NULL OR range_name IS NULL), batch_bytes, NULL)) AS batch_bytes,
    if(is_batch, NULL, range_args) AS range_args
FROM kernels;

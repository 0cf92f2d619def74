-- One row per entry of a flight recorder, with whether it is finished.
-- @inline
-- @needs: raw_flight_entries
CREATE VIEW stg_flight_entries AS
WITH names AS (
    SELECT
        profiling_name, regexp_extract(profiling_name, '^(?:\w+:)?(\S*)', 1) AS collective,
        -- Gloo records no state, and retires a call that fails like one that succeeds.
        profiling_name LIKE 'gloo:%' AS hides_failure,
        try_cast(regexp_extract(profiling_name, ' (\d+)(?:->|<-)\d+$', 1) AS INTEGER) AS own_index,
        try_cast(regexp_extract(profiling_name, '(?:->|<-)(\d+)$', 1) AS INTEGER) AS peer_index
    FROM (SELECT DISTINCT profiling_name FROM raw_flight_entries)
),
-- The calls of a batch stay "scheduled" for ever. Only the entry that closes it has a state, and a dump of unfinished
-- entries leaves that one out.
progress AS (
    SELECT
        source_id, file, pg_id, group_name,
        max(collective_seq_id) FILTER (state = 'completed' AND NOT is_p2p) AS done_seq,
        max(p2p_seq_id) FILTER (state = 'completed' AND profiling_name LIKE '%:coalesced') AS done_batch,
        min(p2p_seq_id) FILTER (state <> 'completed' AND profiling_name LIKE '%:coalesced') AS open_batch,
        bool_or(op_id > collective_seq_id + p2p_seq_id OR profiling_name LIKE '%:coalesced') AS has_batches
    FROM raw_flight_entries
    GROUP BY ALL
)
SELECT
    run, entries.source_id, entries.file, record_id, entries.pg_id, entries.group_name,
    nullif(nullif(group_desc, 'undefined'), '') AS group_desc, collective, hides_failure, own_index, peer_index,
    is_p2p OR peer_index IS NOT NULL AS is_message, if(is_message, p2p_seq_id, collective_seq_id) AS seq,
    collective_seq_id AS collectives, p2p_seq_id AS messages, has_batches,
    coalesce(state = 'completed' OR CASE
        WHEN hides_failure THEN retired
        WHEN NOT is_message THEN seq <= done_seq
        ELSE seq <= done_batch OR (has_batches AND seq <= completed AND seq < coalesce(open_batch, seq + 1))
    END, false) AS is_finished,
    retired AND NOT is_finished AS has_timed_out, state,
    input_sizes, output_sizes, input_dtypes, output_dtypes, nullif(time_created_ns, 0) AS created_ns,
    nullif(time_discovered_started_ns, 0) AS started_ns, nullif(time_discovered_completed_ns, 0) AS completed_ns,
    try_cast(duration_ms * 1e6 AS BIGINT) AS dur_ns, try_cast(timeout_ms * 1e6 AS BIGINT) AS timeout_ns, stack_id
FROM raw_flight_entries AS entries
JOIN names USING (profiling_name)
JOIN progress
    ON progress.source_id = entries.source_id AND progress.file = entries.file
    AND progress.group_name = entries.group_name AND progress.pg_id IS NOT DISTINCT FROM entries.pg_id
LEFT JOIN (SELECT source_id, file, pg_id, completed FROM raw_flight_counters) AS counters
    ON counters.source_id = entries.source_id AND counters.file = entries.file AND counters.pg_id = entries.pg_id;

-- One row per rank of a flight recorder's dump, and per rank without a file that the others may be waiting for. The
-- columns are those of hung_ranks; reason is NULL for a rank that has no part in a hang.
-- @stored: run
-- @function: tracemill.lake.hangs.rank_states
-- @columns: run VARCHAR, dump VARCHAR, rank INTEGER, is_cause BOOLEAN, reason VARCHAR, waits_for INTEGER[],
--     collective VARCHAR, group_name VARCHAR, seq BIGINT, site VARCHAR, what VARCHAR, evidence VARCHAR,
--     has_dump BOOLEAN, is_busy BOOLEAN
-- @needs: stg_flight_dumps
CREATE VIEW _rank_states AS
SELECT *, threshold.hang_least_wait_ns() AS least_wait_ns FROM stg_flight_dumps ORDER BY run, series, rank, written_ns;

FROM stg_flight_groups ORDER BY len(ranks);

-- A rank's collectives in one group are a channel, and so are its sends to one peer, or its receives. Only the first
-- unfinished call of each matters, and the last call.
WITH entries AS NOT MATERIALIZED (
    SELECT *, if(is_message, concat(collective, ' ', peer_index), '') AS channel FROM stg_flight_entries
),
channels AS (
    SELECT
        source_id, file, group_name, channel, max(seq) AS last_seq, min(seq) FILTER (NOT is_finished) AS open_seq,
        max(seq) FILTER (is_finished) AS done_seq, count(*) FILTER (is_finished) AS done_calls,
        max(created_ns) FILTER (is_finished) AS done_created_ns, max(completed_ns) AS done_completed_ns,
        min(record_id) AS first_record, count(*) AS calls
    FROM entries
    GROUP BY ALL
)
SELECT * EXCLUDE (run, output_dtypes, started_ns, completed_ns, dur_ns, stack_id)
FROM entries
JOIN channels USING (source_id, file, group_name, channel)
LEFT JOIN (SELECT source_id, stack_id, site FROM stg_flight_sites) USING (source_id, stack_id)
WHERE seq = open_seq OR seq = last_seq
ORDER BY record_id;

-- For how many calls a rank had kept to its routine, in which each call follows one that it has followed before. This
-- is run only to settle a tie.
WITH turns AS (
    SELECT
        source_id, file, record_id, is_finished,
        hash(group_name, collective, peer_index, input_dtypes, if(collective LIKE '%all%to%all%', '', input_sizes))
            AS call,
        lag(call) OVER (PARTITION BY source_id, file ORDER BY record_id) AS previous
    FROM stg_flight_entries
),
heads AS (
    SELECT source_id, file, coalesce(min(record_id) FILTER (NOT is_finished), max(record_id)) AS head
    FROM turns
    GROUP BY ALL
    HAVING count(*) = max(record_id) - min(record_id) + 1
)
SELECT source_id, file, head - max(first_record) AS calls
FROM (SELECT source_id, file, min(record_id) AS first_record FROM turns GROUP BY source_id, file, previous, call)
JOIN heads USING (source_id, file)
WHERE first_record <= head
GROUP BY source_id, file, head;

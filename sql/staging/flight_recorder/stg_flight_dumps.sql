-- One row per file of a flight recorder, with its counters for each group.
-- @needs: raw_flight_dumps
CREATE VIEW stg_flight_dumps AS
SELECT run, source_id, file, rank, series, written_ns, is_readable, coalesce(counters, []) AS counters
FROM raw_flight_dumps
LEFT JOIN (
    SELECT source_id, file, list({pg_id: pg_id, enqueued: enqueued, completed: completed}) AS counters
    FROM raw_flight_counters
    GROUP BY ALL
) USING (source_id, file);

-- One row per step that times per step are taken over. copies is how many ranks have that step, and steps how many
-- distinct steps of its kind there are. A trace in a run without steps counts as one step, whose step_id is -1.
-- Cold inferences count only if there are no others of their kind.
-- @inline
CREATE VIEW _compared_steps AS
WITH marked AS (
    SELECT run, source_id, step_id, marker, batch, step, start_ns, start_ns + host_ns AS end_ns, is_cold
    FROM steps ANTI JOIN (FROM timelines WHERE is_start_up) USING (source_id)
    WHERE NOT is_stub
    QUALIFY NOT is_cold OR bool_and(is_cold) OVER (PARTITION BY run, marker)
)
SELECT
    *, count(*) OVER (PARTITION BY run, marker, batch, step) AS copies,
    greatest(count(DISTINCT step) OVER (PARTITION BY run, marker, batch), 1) AS steps
FROM (
    SELECT * FROM marked
    UNION ALL
    SELECT run, source_id, -1, NULL, NULL, NULL, -(1::BIGINT << 62), 9223372036854775807, false
    FROM timelines ANTI JOIN marked USING (run)
    WHERE NOT is_start_up
);

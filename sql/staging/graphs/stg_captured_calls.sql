-- One row per call that adds work to a graph that is being captured, or begins or ends the capture. It runs nothing.
-- @needs: stg_graph_call_names
CREATE VIEW stg_captured_calls AS
WITH calls AS (
    SELECT source_id, event_id, parent_id, thread_key, start_ns, name,
        if(contains(name, 'Memset'), 'fill', activity) AS activity
    FROM stg_runtime_calls
    SEMI JOIN (FROM stg_traces WHERE captures_graphs) USING (source_id)
    WHERE activity IN ('launch', 'graph launch', 'copy', 'begin capture', 'end capture') OR contains(name, 'Memset')
)
SELECT *, count(*) FILTER (activity = 'begin capture') OVER in_order AS graph
FROM calls
WINDOW in_order AS (PARTITION BY source_id ORDER BY start_ns, event_id)
QUALIFY ends_with(activity, 'capture')
    OR sum((activity = 'begin capture')::INTEGER - (activity = 'end capture')::INTEGER) OVER in_order > 0;

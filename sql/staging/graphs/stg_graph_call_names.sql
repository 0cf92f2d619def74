-- One row per name of a call that captures or launches a graph. Without any, nothing about graphs is built.
CREATE VIEW stg_graph_call_names AS
SELECT name_key FROM stg_span_names WHERE activity IN ('graph launch', 'begin capture');

-- One row per measured layer and weight that it holds in either precision, with what keeping the layer does to the
-- model's size. `needs` is how many of the weight's layers must be kept for that: a tied float weight comes back with
-- the first of them, and a shared quantised one goes with the last.
CREATE VIEW _layer_weights AS
SELECT
    run, source_id, op, weight, is_quantised, size_bytes,
    CASE WHEN is_always_held THEN 0 WHEN is_quantised THEN -size_bytes ELSE size_bytes END AS change_bytes,
    if(is_quantised, count(*) OVER (PARTITION BY run, source_id, weight, is_quantised), 1) AS needs
FROM raw_layer_weights;

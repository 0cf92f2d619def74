-- One row per run, place and op of the profiles that are not Chrome traces, with the columns of op_times.
-- Stored per run.
CREATE VIEW stg_summed_op_times AS
SELECT * FROM stg_etdump_op_times
UNION ALL BY NAME SELECT * FROM stg_qnn_op_times
UNION ALL BY NAME SELECT * FROM stg_qaic_op_times
UNION ALL BY NAME SELECT * EXCLUDE (steps, position, median_ns) FROM stg_tensorrt_op_times;

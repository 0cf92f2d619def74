-- One row an NPU inference with a known time, in the columns of iterations.
CREATE VIEW stg_qnn_iterations AS
SELECT
    run, source_id, 'QNN graph' AS marker, false AS is_training, 0::BIGINT AS step,
    graph_ns AS device_ns, graph_ns AS e2e_ns, true AS is_cold
FROM stg_optrace_clocks;

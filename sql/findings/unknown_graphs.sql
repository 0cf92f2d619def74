-- Much of the device's time is in graphs whose kernels have no operator.
SELECT
    run, NULL AS effect,
    printf('%.0f%% of the device''s time is in graph replays whose kernels have no operator.',
        100 * unknown_share) AS finding,
    if(known_ns > 0, 'The other kernels of its graphs matched a launch by name.', NULL) AS evidence,
    'Profile the capture of the graphs too, with record_shapes, and put that trace in the same run. vLLM does it with '
        || '--profiler-config.capture_torch_profiler True, and SGLang with --enable-profile-cuda-graph. On CUDA, '
        || 'include an eager run of the same code, such as the warm-up.' AS remedy
FROM (
    SELECT
        run, sum(ns) FILTER (is_replayed AND NOT is_operator AND family NOT IN ('communication', 'copy', 'fill'))
            / nullif(sum(ns), 0) AS unknown_share,
        sum(ns) FILTER (is_replayed AND is_operator) AS known_ns
    FROM _operator_sums SEMI JOIN (FROM timelines WHERE is_steady) USING (source_id)
    WHERE is_ranked
    GROUP BY run
)
WHERE unknown_share >= threshold.unknown_graph_share();

-- Large matrix products or convolutions run in float32, without tensor cores.
WITH shaped AS (
    SELECT
        run, arg_max(printf('%s runs at %s TFLOP/s', label, shown_number(tflop_s, 3)), (step_ns, label)) AS example,
        bool_or(gains_from_tf32) AS gains_from_tf32
    FROM _large_products WHERE gains_from_half GROUP BY run
),
named AS (
    SELECT run, arg_max(own_name, (ns, own_name)) || ' is the longest' AS example
    FROM (
        SELECT run, own_name, sum(ns) AS ns
        FROM _operator_sums JOIN (SELECT *, name AS kernel FROM _kernel_names WHERE is_float32)
            USING (source_id, kernel)
        GROUP BY ALL
    )
    GROUP BY run
)
SELECT
    run, share AS effect, 'Matrix products run in float32.' AS finding,
    printf('They take %.0f%% of the time: %s.', 100 * share, coalesce(shaped.example, named.example)) AS evidence,
    saving_ns, saving_share, together_ns,
    remedy || if(gains_from_tf32, ' TF32 gains less: torch.set_float32_matmul_precision("high").', '') AS remedy
FROM (FROM _advice WHERE fix = 'float32_matmul')
JOIN _changed_shares USING (run, fix)
LEFT JOIN shaped USING (run)
LEFT JOIN named USING (run);

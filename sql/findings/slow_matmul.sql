-- Large matrix products run far below their roofline, or, where the peak is unknown, far below the run's best rates.
SELECT
    run, share AS effect, 'Some matrix products are slow.' AS finding,
    printf('They take %.0f%% of the time: %s.', 100 * share, example) AS evidence, saving_ns, saving_share, together_ns,
    remedy, culprit_op
FROM (FROM _advice WHERE fix = 'slow_matmul')
JOIN _changed_shares USING (run, fix)
JOIN (
    SELECT run, arg_max(printf('%s runs at %s TFLOP/s, ', label, shown_number(tflop_s, 3)) || if(peak_share IS NULL,
        printf('while another product reaches %s TFLOP/s', shown_number(best_tflop_s, 3)),
        printf('%.0f%% of its %s roofline', 100 * peak_share, bound)), (step_ns, label)) AS example,
        arg_max(label, (step_ns, label)) AS culprit_op
    FROM _large_products
    WHERE limit_share < threshold.slow_product_share()
    GROUP BY run
) USING (run);

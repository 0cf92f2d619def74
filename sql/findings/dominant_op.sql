-- One op takes much of an NPU's work.
SELECT run, total_cycles / sum(total_cycles) OVER (PARTITION BY run) AS effect,
    printf('%s takes %.0f%% of the NPU''s work%s.', op, 100 * effect, if(is_cold, ' in a cold inference', ''))
        AS finding,
    op AS culprit_op
FROM _profiled_ops
WHERE selection = 'usual' AND place = 'device' AND total_cycles > 0
QUALIFY effect >= threshold.dominant_op_share();

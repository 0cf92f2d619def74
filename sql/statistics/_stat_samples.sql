-- One row per series and sampled step, with its level: the logarithm of a magnitude, or of a percentage's odds.
CREATE VIEW _stat_samples AS
WITH logged AS (
    SELECT
        run, rank, layer, tensor, kind, CASE WHEN kind = 'peak' THEN kind ELSE stat END AS measure, attempt, step,
        min(seq) AS seq,
        max(abs(value)) AS magnitude,
        max(value) AS largest,
        coalesce(max(resolution), 1e-30) AS resolution,
        max(resolution) IS NULL AS is_exact,
        bool_or(stat <> 'min') AS has_upper_end
    FROM tensor_stats
    JOIN _stat_kinds USING (stat)
    WHERE kind <> 'range' AND stat NOT IN ('loss_scale', 'dtype_max')
        -- The FP8 losses of LogStatistics, which logs at full precision, are those of a cast that never happened.
        AND NOT (kind IN ('underflow', 'overflow') AND resolution IS NULL)
    GROUP BY ALL
),
-- MXFP8 logs a scale as its E8M0 byte. The recipe in use has no prefix, and shows in the values: the scales of other
-- recipes are whole numbers throughout only if they are powers of two.
exponents AS (
    SELECT run, rank, layer, tensor, measure
    FROM logged
    WHERE kind = 'scale' AND isfinite(magnitude) AND regexp_matches(measure, '^(mxfp8_)?scale_inv')
    GROUP BY ALL
    HAVING bool_and(magnitude = round(magnitude) AND magnitude <= 255)
        AND (starts_with(measure, 'mxfp8_') OR bool_or(magnitude NOT IN (0, 1, 2, 4, 8, 16, 32, 64, 128)))
),
samples AS (
    SELECT
        logged.* REPLACE (if(is_exponent AND magnitude = 255, 'nan'::DOUBLE, magnitude) AS magnitude), is_exponent
    FROM logged
    LEFT JOIN (SELECT *, true AS is_exponent FROM exponents) AS series
        ON series.run = logged.run AND series.rank IS NOT DISTINCT FROM logged.rank AND series.layer = logged.layer
        AND series.tensor IS NOT DISTINCT FROM logged.tensor AND series.measure = logged.measure
),
-- An output that has had -inf from the rank's first sample on is masked.
masks AS (
    SELECT run, rank, layer, tensor, attempt, step, magnitude AS masked_count
    FROM logged
    JOIN (SELECT run, rank, min(first_step) AS first_step FROM _stat_attempts GROUP BY ALL) USING (run, rank)
    WHERE measure = 'negative_inf_count' AND tensor = 'output'
    QUALIFY min(step) OVER (PARTITION BY run, rank, layer) = first_step
),
scales AS (
    SELECT run, rank, attempt, step, max(value) AS step_scale
    FROM tensor_stats
    WHERE stat = 'loss_scale' AND value > 0 AND isfinite(value)
    GROUP BY ALL
),
-- What is left of a gradient that overflowed says nothing of its size.
skipped AS (
    SELECT run, rank, layer, tensor, attempt, step
    FROM logged
    SEMI JOIN skipped_steps USING (run, attempt, step)
    WHERE contains(tensor, 'grad') AND (NOT isfinite(magnitude) OR (kind = 'nonfinite' AND magnitude > 0))
)
SELECT
    run, rank, layer, tensor, kind, measure, attempt, step, seq, magnitude, is_exponent,
    NOT isfinite(magnitude) OR (kind = 'nonfinite' AND magnitude > coalesce(masked_count, 0)) AS is_nonfinite,
    magnitude <= resolution AND kind IN ('peak', 'size', 'scale') AS is_at_floor,
    -- Rounding hides no value here, so there is nothing to take a ratio to.
    is_at_floor AND is_exact AS is_zero,
    max(magnitude) FILTER (kind = 'peak') OVER (PARTITION BY run, rank, layer, tensor, attempt, step) AS peak,
    kind IN ('peak', 'size') AND has_upper_end AS can_collapse,
    coalesce(contains(tensor, 'grad'), false) AS is_gradient,
    if(is_gradient AND kind IN ('peak', 'size'), coalesce(step_scale, 1), 1) AS loss_scale,
    CASE
        WHEN NOT isfinite(magnitude) THEN NULL
        -- The byte 0 is that of a tensor of zeros, which has no size to compare.
        WHEN is_exponent THEN (nullif(magnitude, 0) - 127) * ln(2)
        -- Some writers log a negative percentage, which says nothing of the true one.
        WHEN kind IN ('underflow', 'overflow') AND largest < 0 THEN NULL
        -- One percentage point is added to each side, so that a few elements more or less do not matter.
        WHEN kind IN ('underflow', 'overflow')
            THEN ln((least(largest, 100) + 1) / (101 - least(largest, 100)))
        -- Adding the resolution keeps rounding from looking like a large ratio.
        WHEN kind IN ('peak', 'size', 'scale') THEN ln(magnitude / loss_scale + resolution)
    END AS level
FROM samples
LEFT JOIN masks USING (run, rank, layer, tensor, attempt, step)
LEFT JOIN scales USING (run, rank, attempt, step)
WHERE NOT EXISTS (
    FROM skipped
    WHERE skipped.run = samples.run AND skipped.rank IS NOT DISTINCT FROM samples.rank AND skipped.layer = samples.layer
        AND skipped.tensor = samples.tensor AND skipped.attempt = samples.attempt AND skipped.step = samples.step
);

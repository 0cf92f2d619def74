-- One row per run and sampled step whose gradients overflowed in the way that a loss scaler expects, and skips. These
-- are no anomalies. A log that records no loss scale has a row only if its gradients were finite again soon after.
--
-- run         The run's name.
-- attempt     As in tensor_stats.
-- step        The step. Those that were skipped between samples are not seen.
-- loss_scale  The scale that was too large; NULL if it was not recorded.
-- @stored: run
CREATE VIEW skipped_steps AS
WITH sampled AS (
    SELECT
        run, attempt, step,
        bool_or(CASE WHEN kind = 'nonfinite' THEN value > 0 ELSE kind IN ('peak', 'size') AND NOT isfinite(value) END)
            AS has_overflow,
        max(value) FILTER (stat = 'loss_scale') AS loss_scale
    FROM tensor_stats
    JOIN _stat_kinds USING (stat)
    WHERE contains(tensor, 'grad')
    GROUP BY ALL
),
numbered AS (
    SELECT
        *,
        count(*) FILTER (NOT has_overflow) OVER (PARTITION BY run, attempt ORDER BY step) AS finite_before,
        count(*) FILTER (NOT has_overflow) OVER (PARTITION BY run, attempt) > finite_before AS recovers
    FROM sampled
),
stretches AS (
    SELECT
        *,
        -- Each skipped step halves the scale.
        greatest(
            count(*) OVER stretch - 1,
            log2(nullif(max(loss_scale) OVER stretch, 0) / nullif(min(loss_scale) OVER stretch, 0))
        ) AS halvings,
        min(loss_scale) OVER stretch AS least_scale
    FROM numbered
    WHERE has_overflow
    WINDOW stretch AS (PARTITION BY run, attempt, finite_before)
),
-- Only float16 is trained with a scaler. A run that does not say its precision may have one.
unscaled AS (
    SELECT run FROM run_precision GROUP BY run HAVING NOT bool_or(coalesce(fp16 OR torch_dtype = 'float16', NOT bf16))
)
SELECT run, attempt, step, loss_scale
FROM stretches
WHERE (loss_scale IS NOT NULL OR run NOT IN (SELECT run FROM unscaled))
    AND (recovers OR least_scale >= threshold.least_loss_scale())
    AND halvings <= if(finite_before = 0, threshold.first_halvings(), threshold.later_halvings())
ORDER BY run, attempt, step;

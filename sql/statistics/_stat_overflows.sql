-- One row per event that NaN or infinity comes with or after: where it first shows, and the tensor that was nearest to
-- its type's limit at the sample before.
CREATE VIEW _stat_overflows AS
WITH onsets AS (
    SELECT run, attempt, step, rank, layer, tensor, is_gradient
    FROM _stat_scores
    WHERE is_newly_nonfinite
    QUALIFY row_number() OVER (PARTITION BY run, attempt, step ORDER BY is_gradient, seq, rank) = 1
),
firsts AS (
    SELECT onsets.*, event, (attempt, step) <= last_moment AS is_within
    FROM _stat_events
    JOIN onsets USING (run)
    WHERE (attempt, step) >= first_moment
    QUALIFY row_number() OVER (PARTITION BY run, event ORDER BY attempt, step) = 1
),
-- The loss scale is left in: it is the scaled gradient that must fit.
peaks AS (
    SELECT
        run, attempt, step, layer, tensor, contains(tensor, 'grad') AS is_gradient,
        max(abs(value)) FILTER (stat = 'cur_amax') AS peak, max(value) FILTER (stat = 'dtype_max') AS dtype_max
    FROM tensor_stats
    WHERE stat IN ('cur_amax', 'dtype_max') AND run IN (SELECT run FROM onsets)
    GROUP BY run, rank, attempt, step, layer, tensor
    -- A mask is at the limit on purpose.
    HAVING peak < dtype_max
),
nearest AS (
    SELECT run, attempt, step, is_gradient, max({'share': peak / dtype_max, 'tensor': tensor, 'layer': layer,
        'peak': peak, 'dtype_max': dtype_max}) AS near
    FROM peaks
    GROUP BY ALL
)
SELECT
    firsts.run, event, firsts.step AS nonfinite_step, is_within, near.share AS limit_share,
    concat(
        printf(' NaN or infinity appears at step %d, in the %s of %s', firsts.step, tensor, layer),
        ' on rank ' || rank, '.'
    ) AS onset,
    printf(
        ' At step %d the nearest to its type''s limit of %s was the %s of %s, at %s (%s%%).',
        nearest.step, shown_number(near.dtype_max, 5), near.tensor, near.layer, shown_number(near.peak, 4),
        shown_number(100 * near.share, 3)
    ) AS headroom
FROM firsts
ASOF LEFT JOIN nearest
    ON nearest.run = firsts.run AND nearest.attempt = firsts.attempt AND nearest.is_gradient = firsts.is_gradient
    AND nearest.step < firsts.step;

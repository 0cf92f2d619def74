-- One row per comparison and number of layers kept in high precision, with the predicted quality, time and size.
-- The most sensitive layers are kept first, by KL if there is one. It needs op_sensitivity for the target run.
--
-- reference_run      The run that is assumed to be correct.
-- target_run         The quantised model's run.
-- kept               How many layers are kept, from 0.
-- op                 The last layer that is kept; NULL if none is.
-- predicted_sqnr_db  The SQNR of the model's output. With no layers kept, it is the measured SQNR if that is known.
-- predicted_ns       The time per inference; NULL if one of these layers was not timed.
-- predicted_kl       The KL divergence in nats per position; NULL unless the output is logits.
-- predicted_bytes    The size of the whole model; NULL if sizes were not recorded.
CREATE VIEW plan_curve AS
WITH layers AS MATERIALIZED (
    SELECT
        *, bool_and(kl IS NOT NULL) OVER whole AS has_kl,
        row_number() OVER (whole ORDER BY kl DESC NULLS LAST, if(kl IS NULL, noise, 0) DESC, op) AS kept
    FROM _plan_layers
    WINDOW whole AS (PARTITION BY reference_run, target_run)
),
changes AS (
    SELECT reference_run, target_run, kept, unnest(size_changes, recursive := true) FROM layers
),
growth AS (
    SELECT reference_run, target_run, kept, sum(change_bytes) AS growth_bytes
    FROM (
        FROM changes
        QUALIFY row_number() OVER (PARTITION BY reference_run, target_run, weight, change_bytes ORDER BY kept) = needs
    )
    GROUP BY ALL
),
points AS (
    SELECT
        reference_run, target_run, kept, op,
        coalesce(sum(noise) OVER later, 0) AS noise_left,
        if(bool_and(extra_ns IS NOT NULL) OVER in_order, model_ns + sum(extra_ns) OVER in_order, NULL) AS predicted_ns,
        if(has_kl, coalesce(sum(kl) OVER later, 0), NULL) AS predicted_kl,
        (model_bytes + coalesce(sum(growth_bytes) OVER in_order, 0))::BIGINT AS predicted_bytes
    FROM (
        SELECT reference_run, target_run, kept, op, noise, kl, extra_ns, model_ns, model_bytes, has_kl FROM layers
        UNION ALL SELECT DISTINCT reference_run, target_run, 0, NULL, 0, 0, 0, model_ns, model_bytes, has_kl FROM layers
    )
    LEFT JOIN growth USING (reference_run, target_run, kept)
    WINDOW
        in_order AS (PARTITION BY reference_run, target_run ORDER BY kept),
        later AS (in_order ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
)
SELECT
    reference_run, target_run, kept, op, if(noise_left = 0, 'inf', -10 * log10(nullif(noise_left, 0)))
        AS predicted_sqnr_db,
    predicted_ns, predicted_kl, predicted_bytes
FROM points
ORDER BY reference_run, target_run, kept;

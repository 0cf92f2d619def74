-- One row per run and separate event in its logged statistics, with the series that departed from its own history
-- first. A healthy run has no row, and the steps that a loss scaler skips are in skipped_steps.
--
-- run              The run's name.
-- event            Its number in the run, from 1.
-- rank             The rank that logged the series.
-- layer            The layer where the fault shows first.
-- tensor           Which of its tensors.
-- stat             Which statistic.
-- kind             growth, collapse or nonfinite.
-- attempt          As in tensor_stats: which start of the job the first bad sample belongs to.
-- last_good_step   The last sample before the series went wrong; NULL if it was bad from the start.
-- first_bad_step   The sample after that. The fault began between the two.
-- detected_step    The step at which it was clearly outside its earlier range; later than first_bad_step if it grew
--                  slowly.
-- last_good_value  The statistic at last_good_step, as logged.
-- detected_value   The statistic at detected_step.
-- reason           An explanation in words, with the figures.
-- nonfinite_step   The first sample with new NaN or infinity, in this event or after it; NULL if there is none.
-- limit_share      At the sample before that, the largest magnitude as a share of its type's limit, from 0 to 1: among
--                  gradients if only they went wrong, else among the other tensors. NULL unless LogStatistics logged
--                  tensors of 16 bits or fewer.
-- @stored: run
CREATE VIEW anomalies AS
-- A tensor downstream of a fault can cross the limit before the source does. So once there is an alarm, any series at
-- half the limit is a suspect, either at that step or just before it turns non-finite.
WITH at_alarm AS (
    SELECT
        scores.*, event,
        row_number() OVER (PARTITION BY run, rank, attempt, step ORDER BY seq) AS place,
        min(rank) OVER (PARTITION BY run, event, layer) AS stage
    FROM _stat_scores AS scores
    JOIN _stat_events USING (run)
    WHERE (attempt, step) = first_moment
        OR (turns_nonfinite AND (attempt, step) < first_moment AND (event = 1 OR (attempt, step) > previous_moment))
),
culprits AS (
    SELECT *
    FROM at_alarm
    WHERE if(event = 1, score, jump_score) >= 0.5
    -- A weight does not depend on the step's other tensors. Those flow forward through the stages, then back.
    QUALIFY row_number() OVER (
        PARTITION BY run, event
        ORDER BY
            attempt, step, tensor IS DISTINCT FROM 'weight', tensor = 'weight' AND score < 1, is_gradient,
            CASE WHEN is_gradient THEN -stage ELSE stage END, place, score DESC, rank
    ) = 1
),
history AS (
    SELECT
        culprit.run, event, sample.attempt, sample.step, sample.earlier, sample.score, sample.loss_scale,
        culprit.earlier AS length,
        culprit.direction * (culprit.level - sample.level) AS distance,
        culprit.direction * culprit.move AS last_move,
        culprit.is_newly_nonfinite
    FROM culprits AS culprit
    JOIN _stat_scores AS sample
        ON sample.run = culprit.run AND sample.rank IS NOT DISTINCT FROM culprit.rank AND sample.layer = culprit.layer
        AND sample.tensor IS NOT DISTINCT FROM culprit.tensor AND sample.measure = culprit.measure
    WHERE sample.earlier <= culprit.earlier
),
-- A jump begins at the last sample. A slow change begins at the knee: the sample furthest from the straight line
-- that spans the second half of the history.
knees AS (
    SELECT
        run, event,
        CASE WHEN event > 1
                OR bool_or(is_newly_nonfinite OR (earlier = length - 1 AND score < 0.25 AND last_move > 0.6 * span))
            THEN any_value(length) - 1
            ELSE arg_max(earlier, (distance - span * (length - earlier) / (length - length // 2), earlier))
                FILTER (WHERE earlier < length)
        END AS knee
    FROM (
        SELECT *, arg_min(distance, earlier) OVER (PARTITION BY run, event) AS span
        FROM history
        WHERE earlier >= length // 2
    )
    GROUP BY run, event
),
brackets AS (
    -- After a restart, the sample before may be of a later step.
    SELECT
        bad.run, bad.event, bad.attempt AS bad_attempt, bad.step AS first_bad_step,
        arg_max(good.step, good.earlier) AS last_good_step, arg_max(good.attempt, good.earlier) AS good_attempt,
        arg_max(good.loss_scale, good.earlier) AS good_scale
    FROM knees
    JOIN history AS bad ON bad.run = knees.run AND bad.event = knees.event AND bad.earlier = knee + 1
    LEFT JOIN history AS good
        ON good.run = bad.run AND good.event = bad.event AND good.earlier < bad.earlier AND good.step < bad.step
    GROUP BY ALL
),
lines AS (
    SELECT line.*, event, line.attempt = culprit.attempt AND line.step = culprit.step AS is_detected
    FROM culprits AS culprit
    JOIN brackets USING (run, event)
    JOIN tensor_stats AS line
        ON line.run = culprit.run AND line.rank IS NOT DISTINCT FROM culprit.rank AND line.layer = culprit.layer
        AND line.tensor IS NOT DISTINCT FROM culprit.tensor
    JOIN _stat_kinds AS kinds ON kinds.stat = line.stat
    WHERE culprit.measure IN (kinds.kind, line.stat)
        AND ((line.attempt = culprit.attempt AND line.step = culprit.step)
            OR (line.attempt = good_attempt AND line.step = last_good_step))
),
figures AS (
    SELECT bad.run, bad.event, bad.stat, bad.value AS detected_value, good.value AS last_good_value
    FROM lines AS bad
    LEFT JOIN lines AS good
        ON good.run = bad.run AND good.event = bad.event AND good.stat = bad.stat AND NOT good.is_detected
    WHERE bad.is_detected
    QUALIFY row_number() OVER (
        PARTITION BY bad.run, bad.event ORDER BY abs(bad.value) DESC, bad.seq, abs(good.value) DESC
    ) = 1
)
SELECT
    run, event, rank, layer, tensor, stat,
    CASE WHEN is_newly_nonfinite THEN 'nonfinite' WHEN direction > 0 THEN 'growth' ELSE 'collapse' END AS kind,
    bad_attempt AS attempt, last_good_step, first_bad_step, step AS detected_step, last_good_value, detected_value,
    concat(
        printf('The %s %s of %s', tensor, stat, layer), ' on rank ' || rank,
        coalesce(printf(' went from %s at step %d to', shown_number(last_good_value / good_scale, 4), last_good_step),
            ' is'),
        printf(' %s at step %d', shown_number(detected_value / loss_scale, 4), step),
        CASE WHEN loss_scale <> 1 OR good_scale <> 1 THEN ' with the loss scale divided out' END,
        CASE
            WHEN NOT is_newly_nonfinite THEN printf(
                ', %s the range of its %,d earlier samples by more than drift explains',
                CASE WHEN direction > 0 THEN 'above' ELSE 'below' END, earlier
            )
            WHEN earlier = 0 THEN ', its first sample'
            WHEN event > 1 THEN '. NaN spreads quickly, so the source may lie elsewhere'
            ELSE '. No series was abnormal before that. NaN spreads quickly, so the source may lie elsewhere'
        END,
        '.',
        CASE WHEN is_exponent THEN ' The values are MXFP8 exponents: adding 1 doubles the scale, and 255 is NaN.' END,
        CASE WHEN NOT is_newly_nonfinite THEN onset END,
        CASE WHEN is_within THEN headroom END
    ) AS reason,
    nonfinite_step, limit_share
FROM culprits
JOIN brackets USING (run, event)
JOIN figures USING (run, event)
LEFT JOIN _stat_overflows USING (run, event)
ORDER BY run, event;

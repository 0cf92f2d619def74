-- One row per series and sampled step: how far it is outside its own history, where 1 is the limit.
-- docs/formats/statistics-logs.md explains the rule.
CREATE VIEW _stat_scores AS
WITH ordered AS (
    SELECT
        *,
        row_number() OVER series - 1 AS earlier,
        lag(step) OVER series AS previous_step,
        level - lag(level) OVER series AS move,
        lag(is_nonfinite) OVER series AS was_nonfinite,
        lead(is_nonfinite) OVER series AS turns_nonfinite,
        first_value(is_at_floor) OVER series AS starts_at_floor,
        max(level) FILTER (NOT is_zero) OVER recent AS high,
        min(level) OVER recent AS low
    FROM _stat_samples
    WINDOW
        series AS (PARTITION BY run, rank, layer, tensor, measure ORDER BY attempt, step),
        recent AS (series ROWS BETWEEN threshold.recent_samples() PRECEDING AND 1 PRECEDING)
),
with_jitter AS (
    SELECT
        *,
        coalesce(avg(abs(move)) OVER (series ROWS BETWEEN threshold.recent_samples() PRECEDING AND 1 PRECEDING), 0)
            AS jitter
    FROM ordered
    WINDOW series AS (PARTITION BY run, rank, layer, tensor, measure ORDER BY earlier)
),
-- Slow growth shifts the recent range with it, so each sample is also compared with the range from half the run ago.
with_past AS (
    SELECT
        *,
        lag({'high': high, 'low': low, 'jitter': jitter, 'step': previous_step}, earlier // 2) OVER series AS past,
        -- Training may change a magnitude as a power of the step number.
        CASE WHEN starts_at_floor OR is_gradient THEN threshold.fastest_drift() WHEN tensor = 'weight' THEN 1
            WHEN peak < threshold.faint_activation() THEN threshold.faint_drift()
            ELSE threshold.activation_drift() END AS drift_power,
        ln(CASE WHEN tensor = 'weight' THEN threshold.weight_rise() WHEN is_gradient THEN threshold.gradient_rise()
            ELSE threshold.activation_rise() END) + threshold.short_history() / earlier AS rise_limit,
        ln(CASE WHEN is_gradient THEN threshold.slow_gradient_rise()
            WHEN tensor = 'weight' THEN threshold.slow_weight_rise()
            WHEN peak < threshold.ordinary_activation() THEN threshold.slow_ordinary_rise()
            ELSE threshold.slow_activation_rise() END)
            + threshold.short_history() / earlier AS slow_limit,
        ln(if(is_gradient, threshold.gradient_fall(),
            threshold.activation_fall())) + threshold.short_history() / earlier
            AS fall_limit
    FROM with_jitter
    WINDOW series AS (PARTITION BY run, rank, layer, tensor, measure ORDER BY earlier)
),
with_drift AS (
    SELECT
        *,
        drift_power * abs(ln((step + 10) / (previous_step + 10))) AS drift,
        -- Only growth compounds.
        drift / drift_power AS fall_drift,
        CASE WHEN step > past.step THEN drift_power * ln((step + 10) / (past.step + 10)) END AS past_drift
    FROM with_past
),
scored AS (
    SELECT
        *,
        -- The first values after a zero initialisation have nothing to be compared with.
        CASE WHEN NOT starts_at_floor OR earlier >= 3 THEN (level - high - drift) / (rise_limit + 2 * jitter) END
            AS sudden_rise,
        greatest(
            sudden_rise,
            CASE WHEN NOT starts_at_floor OR earlier >= 6
                THEN (level - past.high - past_drift) / (slow_limit + 2 * past.jitter)
            END
        ) AS rise,
        -- A restart may go back to small initial values, and gradients fade as a model converges.
        CASE WHEN can_collapse AND step > previous_step THEN (low - level - fall_drift) / (fall_limit + 2 * jitter) END
            AS sudden_fall,
        CASE WHEN can_collapse AND step > previous_step THEN greatest(
            sudden_fall,
            CASE WHEN NOT is_gradient
                THEN (past.low - level - past_drift / drift_power) / (fall_limit + 2 * past.jitter) END
        ) END AS fall,
        -- From the first sample on, an infinity is a mask, and a NaN std is that of a mask or of one element.
        is_nonfinite AND coalesce(
            NOT was_nonfinite,
            kind = 'nonfinite' OR (isnan(magnitude) AND kind <> 'other' AND measure <> 'std')
        ) AS is_newly_nonfinite
    FROM with_drift
)
SELECT
    run, rank, layer, tensor, kind, measure, attempt, step, seq, earlier, is_gradient, is_newly_nonfinite,
    turns_nonfinite, level, move, jitter, is_exponent, loss_scale,
    CASE WHEN fall > coalesce(rise, 0) THEN -1 ELSE 1 END AS direction,
    CASE WHEN is_newly_nonfinite THEN 'infinity'::DOUBLE ELSE coalesce(greatest(rise, fall), 0) END AS score,
    CASE WHEN is_newly_nonfinite THEN score ELSE coalesce(greatest(sudden_rise, sudden_fall), 0) END AS jump_score
FROM scored;

-- One row per comparison whose weights seem quantised, though its dumps do not say so: the first matrix product of the
-- first block is already noisy, without a pattern, and so is every later one, and the noise accumulates across them.
-- It is a guess, so it gives way to any record, and passes no gate.
CREATE VIEW _weight_noise AS
WITH pairs AS MATERIALIZED (
    SELECT
        comparison_id, op, op_kind, seq, evidence_db, pattern, offset_share, precision_db, is_never_quantised,
        is_product AND op_kind <> op AS is_product
    FROM _judged_pairs
    JOIN _comparison_precisions USING (comparison_id)
    WHERE evidence_db IS NOT NULL AND role <> 'gradient' AND declared_precision IS NULL AND NOT is_recorded
),
firsts AS (
    SELECT pairs.*
    FROM pairs
    WHERE evidence_db < least(precision_db - threshold.fault_db() + threshold.rounding_room_db(),
        threshold.float32_db())
    QUALIFY row_number() OVER (PARTITION BY comparison_id ORDER BY seq, evidence_db) = 1
)
SELECT comparison_id, firsts.seq AS noisy_from_seq, firsts.evidence_db AS weight_noise_db
FROM firsts
JOIN pairs USING (comparison_id)
WHERE firsts.evidence_db > threshold.coarsest_db() AND firsts.pattern < threshold.pattern_share()
    AND firsts.offset_share < threshold.pure_share()
    AND NOT firsts.is_never_quantised
GROUP BY comparison_id, firsts.seq, firsts.evidence_db
HAVING min(pairs.evidence_db) FILTER (pairs.seq > firsts.seq) < firsts.evidence_db - threshold.rounding_room_db()
    AND NOT bool_or((pairs.is_product OR pairs.op_kind = firsts.op_kind) AND (
        pairs.seq < firsts.seq OR pairs.evidence_db > firsts.evidence_db + threshold.fault_db()));

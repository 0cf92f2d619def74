-- Predicted quality, time and size against the number of layers kept.
SELECT reference_run, target_run, kept, op, predicted_sqnr_db, predicted_ns, predicted_kl,
    predicted_bytes / 1e6 AS predicted_mb
FROM plan_curve
WHERE {chosen} AND isfinite(predicted_sqnr_db) AND kept <= 500
ORDER BY ALL;

-- A job's precision settings clash.
SELECT DISTINCT run, NULL AS effect, 'Its precision settings clash: ' || problem AS finding
FROM run_precision
WHERE problem IS NOT NULL;

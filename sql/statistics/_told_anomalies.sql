-- One row per event that the findings and the summary tell: a run's first few, and the first with NaN or infinity.
CREATE VIEW _told_anomalies AS
SELECT run, event, reason
FROM anomalies
QUALIFY event <= threshold.told_events() OR event = min(event) FILTER (kind = 'nonfinite') OVER (PARTITION BY run);

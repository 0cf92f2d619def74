-- A logged statistic left its history.
SELECT run, 1 AS effect, reason AS finding FROM first_anomaly;

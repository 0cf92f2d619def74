-- A logged statistic departed from its history.
SELECT run, 1 AS effect, reason AS finding FROM first_anomaly;

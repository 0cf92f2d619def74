-- A logged statistic departed from its history.
SELECT run, 1 AS effect, concat(if(event > 1, printf('Then, in a separate event (%d): ', event), ''), reason) AS finding
FROM _told_anomalies;

-- One row per run and separate event: a group of alarms that follow each other closely. A moment is (attempt, step).
CREATE VIEW _stat_events AS
WITH moments AS (
    SELECT
        run, (attempt, step) AS moment, max(score) >= 1 AS has_alarm, max(jump_score) >= 1 AS has_jump,
        row_number() OVER (PARTITION BY run ORDER BY attempt, step) AS place
    FROM _stat_scores
    GROUP BY run, attempt, step
),
-- A lasting change stays outside the range of long ago, so after the first alarm only jumps are news.
alarms AS (
    SELECT * FROM moments WHERE has_alarm QUALIFY has_jump OR place = min(place) OVER (PARTITION BY run)
),
gaps AS (
    SELECT *, place - lag(place) OVER (PARTITION BY run ORDER BY place) - 1 AS quiet_samples FROM alarms
),
numbered AS (
    SELECT
        *,
        1 + count(*) FILTER (quiet_samples >= threshold.event_gap()) OVER (PARTITION BY run ORDER BY place) AS event
    FROM gaps
)
SELECT
    run, event, min(moment) AS first_moment, max(moment) AS last_moment,
    lag(last_moment) OVER (PARTITION BY run ORDER BY event) AS previous_moment
FROM numbered
GROUP BY run, event;

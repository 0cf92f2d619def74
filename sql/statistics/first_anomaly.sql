-- One row per run whose logged statistics went wrong, with the first series that departed from its own history. A
-- healthy run has no row. It is the first of the run's events in anomalies.
--
-- run              The run's name.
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
CREATE VIEW first_anomaly AS
SELECT * EXCLUDE (event, nonfinite_step, limit_share) FROM anomalies WHERE event = 1;

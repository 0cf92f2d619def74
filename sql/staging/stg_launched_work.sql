-- One row a piece of device work, with its launch and the step of that launch; NULL if that is not in the file.
CREATE VIEW stg_launched_work AS
SELECT work.*, launches.* EXCLUDE (run, source_id, correlation)
FROM stg_device_work AS work
LEFT JOIN stg_launch_steps AS launches USING (run, source_id, correlation);

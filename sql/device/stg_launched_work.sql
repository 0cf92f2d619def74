-- One row a piece of device work, with its launch and the step of that launch; NULL if that is not in the file.
CREATE VIEW stg_launched_work AS
SELECT * EXCLUDE (is_marker, is_training, is_serving) FROM stg_steps_and_work WHERE NOT is_marker;

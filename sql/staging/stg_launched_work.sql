-- One row a piece of device work, with its launch and the step of that launch; NULL if that is not in the file.
CREATE VIEW stg_launched_work AS
SELECT * EXCLUDE (is_marker, marker, is_training) FROM stg_steps_and_work WHERE NOT is_marker;

-- One row a thing, to be filled.
CREATE VIEW stg_qaic_iterations AS
SELECT NULL::VARCHAR AS run WHERE false;

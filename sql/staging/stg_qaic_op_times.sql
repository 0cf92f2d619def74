-- One row a thing, to be filled.
CREATE VIEW stg_qaic_op_times AS
SELECT NULL::VARCHAR AS run WHERE false;

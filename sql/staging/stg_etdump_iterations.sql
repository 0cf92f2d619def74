-- One row a thing, to be filled.
CREATE VIEW stg_etdump_iterations AS
SELECT NULL::VARCHAR AS run WHERE false;

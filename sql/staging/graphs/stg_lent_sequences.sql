-- One row per row of stg_launch_sequences that other traces of the run may borrow.
-- @stored: lender
CREATE VIEW stg_lent_sequences AS
SELECT * FROM stg_launch_sequences;

-- One row per row of stg_launch_sequences that the graphs of these traces can be matched with: their own and the lent
-- ones.
-- @needs: stg_replayed_work
CREATE VIEW stg_templates AS
SELECT * FROM stg_lent_sequences
UNION ALL
SELECT * FROM stg_launch_sequences ANTI JOIN stg_lent_sequences USING (source_id);

-- One row per distinct stack of an allocation.
-- @stored: source
CREATE VIEW _memory_stacks AS
FROM stg_memory_stacks;

-- One row per compared pair and tensor that fed it, where a dump names its inputs. The data flow is followed through
-- tensors that were not compared, which are listed too, up to those that were.
CREATE VIEW _feeders AS
WITH RECURSIVE nodes AS MATERIALIZED (
    SELECT
        comparison_id, pair_id, status = 'compared' AS is_compared, judged_db, is_discrete, is_traced,
        own.source_id, own.tensor_id, own.name, own.call, own.inputs, coalesce(own.seq, pairs.seq) AS seq,
        coalesce(own.step, 0) AS step, coalesce(pairs.rank, 0) AS rank
    FROM tensor_pairs AS pairs
    JOIN _comparison_records USING (comparison_id)
    JOIN raw_tensors AS own ON own.source_id = if(follows_target, target_source_id, reference_source_id)
        AND own.tensor_id = if(follows_target, target_tensor_id, reference_tensor_id)
),
-- tracemill.capture says which call of a module it was. With a name alone, it was the latest.
edges AS MATERIALIZED (
    SELECT reader.comparison_id, reader.pair_id, reader.is_compared AS is_start, feeder.pair_id AS feeder_id,
        feeder.is_compared AS is_end
    FROM (SELECT *, unnest(inputs) AS input FROM nodes) AS reader
    JOIN (SELECT *, unnest([name, name || '#' || call]) AS input FROM nodes) AS feeder
        USING (comparison_id, step, rank, input)
    WHERE feeder.seq < reader.seq
    QUALIFY feeder.seq = max(feeder.seq) OVER (PARTITION BY reader.comparison_id, reader.pair_id, reader.input)
),
reached(comparison_id, pair_id, feeder_id, is_end) AS (
    SELECT comparison_id, pair_id, feeder_id, is_end FROM edges WHERE is_start
    UNION
    SELECT reached.comparison_id, reached.pair_id, edges.feeder_id, edges.is_end
    FROM reached
    JOIN edges ON edges.comparison_id = reached.comparison_id AND edges.pair_id = reached.feeder_id
    WHERE NOT reached.is_end
)
SELECT
    reached.comparison_id, reached.pair_id, feeder_id, is_compared, judged_db AS feeder_db, is_discrete, is_traced,
    source_id, tensor_id
FROM reached
JOIN nodes ON nodes.comparison_id = reached.comparison_id AND nodes.pair_id = feeder_id;

-- One row: every threshold of the verdict. docs/precision.md explains the rule, and says how they were chosen.
CREATE VIEW stg_verdict_settings AS
SELECT
    -- A score above this is a fault. Healthy attention and normalisation amplify noise by up to 18 dB.
    20.0::DOUBLE AS fault_db,
    -- The same against a baseline. Two healthy runs differ by up to 4 dB.
    6.0::DOUBLE AS baseline_fault_db,
    -- Within this share of the threshold, on either side, a score is doubtful.
    0.3::DOUBLE AS doubt_share,
    -- What an error scores if one simple cause explains all of it.
    30.0::DOUBLE AS pattern_db,
    20.0::DOUBLE AS baseline_pattern_db,
    -- Quantised weights also cause an offset, so an offset counts half, and only a nearly pure one is surely a fault.
    0.5::DOUBLE AS offset_weight,
    0.93::DOUBLE AS pure_share,
    -- Below this share, an error has no pattern worth naming.
    0.3::DOUBLE AS pattern_share,
    -- Rounding does not move a whole channel by half.
    0.5::DOUBLE AS channel_gain_error,
    -- How much it counts that an op is worse than the others of its kind.
    0.5::DOUBLE AS peer_weight,
    -- How many tensors back an error is inherited from, and how many ahead it must show in.
    8 AS recent_tensors,
    16 AS reach_tensors,
    -- Below this, a tensor may hold other values altogether, or the same in another order.
    15.0::DOUBLE AS unrelated_db,
    -- How far a real fault can shrink on its way through a residual sum.
    24.0::DOUBLE AS fading_db,
    -- Float32 rounding can build up to this SQNR. A smaller error is never a fault, and the expected SQNR is at most
    -- this plus fault_db.
    100.0::DOUBLE AS float32_db,
    -- An error within this margin of a single rounding to the run's precision counts as rounding.
    3.0::DOUBLE AS rounding_room_db,
    -- A lone tensor, or one in no known order, may lie deep in the model.
    10.0::DOUBLE AS first_room_db,
    -- With fewer values than this, a tensor's SQNR is too noisy to judge others by, and it gets a wider margin.
    16 AS few_values,
    12.0::DOUBLE AS few_values_room_db,
    -- Because of their outliers, quantised activations lose this much more than weights with the same bit width.
    11.0::DOUBLE AS activation_loss_db,
    -- No precision in use gives a lower SQNR than this after one layer.
    10.0::DOUBLE AS coarsest_db;

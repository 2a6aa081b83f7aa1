import enum

SpeculativeAlgorithm = enum.Enum(
    "SpeculativeAlgorithm", "DFLASH UNO DSPARK EAGLE EAGLE3 FROZEN_KV_MTP STANDALONE NGRAM NONE"
)

"""A capacity in words, and the GPUs and the money that a demand takes at it."""

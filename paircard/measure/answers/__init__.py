"""A pair's greedy answers: which are asked for, and how the baseline scores them."""

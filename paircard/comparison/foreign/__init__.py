"""Reading the results of other programs."""

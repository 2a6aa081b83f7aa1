"""Running `tune`. What follows from its folder is in paircard/tuning."""

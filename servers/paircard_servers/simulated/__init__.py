"""The servers that paircard brings with it: a simulated engine, and a metronome for measuring clients."""

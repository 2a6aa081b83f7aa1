"""The first screen of a result: the decision, the advice, a few figures, and what they are of."""

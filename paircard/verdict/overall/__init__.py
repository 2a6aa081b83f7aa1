"""The verdicts that are more than "every decisive cell passed"."""

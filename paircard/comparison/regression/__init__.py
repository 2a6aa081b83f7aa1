"""`--fail-on-regression`: what the gate watches, and what it concludes."""

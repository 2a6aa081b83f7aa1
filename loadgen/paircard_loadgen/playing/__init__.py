"""Playing a load in one process: making requests ahead, sending each when it is due, and saving replies."""

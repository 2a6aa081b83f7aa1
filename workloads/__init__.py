"""What is sent. Internal to paircard: nothing here is a stable interface."""

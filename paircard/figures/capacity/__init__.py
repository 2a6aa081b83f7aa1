"""How much load an arm takes within the limits, and what a demand then takes."""

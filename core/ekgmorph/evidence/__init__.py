"""What a morph changed, and which of that the predictor used."""

"""A model's figures on labelled data."""

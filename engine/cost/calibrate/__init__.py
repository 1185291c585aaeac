"""Fitting a chip's constants to measured times, and scoring a model's picks on them."""

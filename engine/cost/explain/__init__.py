"""Explains the cost of one configuration, or of a shape whose sizes are names."""

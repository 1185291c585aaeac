"""Deriving loops from a model's formula."""

"""Helpers that every layer shares: parsing values and YAML, and formatting text for people."""

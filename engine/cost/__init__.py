"""Sweeping and searching cost models."""

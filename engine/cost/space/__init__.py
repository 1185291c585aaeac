"""Reads a spec into a space of configurations, and enumerates or samples its points by index."""

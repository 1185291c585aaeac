"""Spaces of configurations, described by a spec and enumerated by index."""

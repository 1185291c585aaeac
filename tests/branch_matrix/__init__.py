"""Broadcast at its boundaries: the cases, what they cover, the page on it, and a mutation run."""

"""Derived tolerances: intervals carried through each step, beside the golden value."""

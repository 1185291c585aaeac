"""The predicted cycles of a whole tile program, operation by operation."""

"""Slow, obvious versions of the models. They share no code with the kernels."""

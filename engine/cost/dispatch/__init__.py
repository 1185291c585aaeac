"""Chooses a few tilings that serve many problems, and writes the code that picks among them.

A tiling's *slowdown* on a problem is its time divided by the problem's best time. The *loss* of a
set of tilings, or *kernels*, is the weighted mean of the log of each problem's least slowdown.
"""

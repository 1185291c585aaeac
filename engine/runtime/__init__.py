"""Compiles loops to machine code, caches them on disk, and runs work on threads or a cluster.

`loops` is the entry point for compiling, and `executor` the one for running work in parallel.
"""

"""Reads the files that other tools write about matmuls as tables of cases.

Each tool has a module that turns its lines into `Gemm` records, which follow our own conventions.
`reading` recognises a file and collects its records, and `table` presents them to one model.
"""

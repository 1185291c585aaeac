"""The command line, which is a thin shell over the Python API.

The `_commands` modules parse arguments, and the `_text` modules format results. A command imports
what it needs only when it runs, so that `--help` loads nothing heavy.
"""

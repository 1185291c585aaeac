"""The command line: a thin shell over the Python API, and the text that it prints."""

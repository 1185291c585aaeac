"""Chip files, which hold in YAML the hardware constants that cost models read.

`chip` finds and reads a file, and `fields` defines how one constant is declared and checked. The
other modules declare the fields of each family of chips. The bundled chips lie beside them.
"""

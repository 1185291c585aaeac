"""Programs, their inputs and their goldens, and the case folders that store them.

A *case* is one program at one set of sizes, with its inputs. Its *golden* holds the outputs that
the program must produce, and a tolerance for each element. A *case folder* stores a case on disk.
"""

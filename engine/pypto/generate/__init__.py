"""Generates valid random PyPTO programs, and reduces a failing program to a few operations.

A generated program is a chain: each step applies one operation to the result of the step before.
`drawing` picks the steps from the table in `steps`, `chain` evaluates them to prove that they are
legal, and `program_printer` turns the IR into source text.

A seed fixes every byte of the output. Any change to the number or the order of the random draws in
this package therefore changes the programs that users' seeds stand for.
"""

"""The table of operations: for each its shape rule, dtype rule, domain, value, bound and cost."""

from tilewright.ir import bitwise, elementwise, indexing, movement, summing

OPERATIONS = {
    operation.name: operation
    for family in (elementwise, bitwise, movement, indexing, summing)
    for operation in family.operations()
}

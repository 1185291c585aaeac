"""The table of operations: for each its shape rule, dtype rule, domain, value, bound and cost."""

from tilewright.programs import elementwise, movement, summing

OPERATIONS = {
    operation.name: operation
    for family in (elementwise, movement, summing)
    for operation in family.operations()
}

"""Valid random PyPTO programs, writing IR as source, and shrinking a failing program."""

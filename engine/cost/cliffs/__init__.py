"""Finds the *cliffs* along one size: where one more element changes the branch, the legality or the
cost per element.
"""

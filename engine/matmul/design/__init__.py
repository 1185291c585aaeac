"""The design report of one matmul request."""

"""From a model to a compiled loop over rows, kept on disk; and the threads that run loops."""

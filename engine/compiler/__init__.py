"""From a model to a compiled loop over rows, kept on disk between processes."""

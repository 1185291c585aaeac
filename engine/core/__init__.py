"""Text in and out: what people type into tables and YAML, and aligned text for them to read."""

"""Reading what people type: numbers, shapes, dtypes, table columns and YAML documents."""

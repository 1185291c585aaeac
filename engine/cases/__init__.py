"""Programs, their inputs and their goldens, and the case folders that store them."""

"""Arrow and Parquet: writing and scanning datasets, reading users' tables. No formulas."""

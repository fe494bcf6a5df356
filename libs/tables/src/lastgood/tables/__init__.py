"""Tables: reading files, versions in Parquet, the one reader and confined SQL."""

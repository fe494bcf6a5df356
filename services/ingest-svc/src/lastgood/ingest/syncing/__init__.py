"""What a child process does to sync a table: convert its records, and fold them into its Parquet files."""

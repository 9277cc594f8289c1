"""Named columns from any table, workbook, Parquet file, JSON or collection, for every task."""

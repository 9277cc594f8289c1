"""Reads any table, workbook, Parquet file, JSON or Python collection as named columns."""

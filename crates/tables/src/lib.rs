//! A trace as tables, for SQLite and Parquet.

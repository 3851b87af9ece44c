"""CSV files, workbooks and DataFrames."""

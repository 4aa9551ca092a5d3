"""The funder's own workbook: find the array's rows in it, read them, and fill in a copy."""

"""What is printed: progress and tables, within 100 columns."""

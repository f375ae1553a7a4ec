"""Tables: their file formats, and their columns as labels and features."""

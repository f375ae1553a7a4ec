"""Users' files: pictures, tables and texts."""

"""Pictures: class folders, IDX files and rows of pixels."""

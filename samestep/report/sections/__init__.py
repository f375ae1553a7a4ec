"""The parts of the report. Each turns sheets into sections, which know nothing of HTML or Markdown."""

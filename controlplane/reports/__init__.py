"""An incident's report: one document, drawn as a printable page or as Markdown."""

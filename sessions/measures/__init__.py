"""The four measures of recovery, and how quickly people answer pauses. docs/measures.md defines them."""

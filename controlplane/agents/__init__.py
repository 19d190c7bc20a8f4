"""Tool-calling agents whose memory is the journal."""

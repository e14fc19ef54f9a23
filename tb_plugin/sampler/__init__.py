"""The zoom index: lanes, pyramids and window queries. Knows arrays, nothing of traces or HTTP."""

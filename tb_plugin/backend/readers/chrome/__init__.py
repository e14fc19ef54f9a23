"""Chrome's trace-event JSON, from bytes to rows. What the rows mean is up to the dialect."""

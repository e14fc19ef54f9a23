"""What the timeline asks of one trace: its tracks, a window of them, and one event."""

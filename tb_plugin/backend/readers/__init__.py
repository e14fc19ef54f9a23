"""One module a format. Each yields `model.TraceColumns`."""

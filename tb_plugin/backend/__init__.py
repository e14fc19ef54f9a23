"""Reads traces, stores them as columns, and answers questions about them."""

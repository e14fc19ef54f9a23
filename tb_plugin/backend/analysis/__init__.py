"""Summaries of one trace: small enough that a view over a thousand ranks reads them all."""

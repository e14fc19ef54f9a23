"""One module a subcommand of `tbtrace`, and what they share."""

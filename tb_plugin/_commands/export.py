"""Write a window of a trace as a small Chrome trace."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(flags: argparse.Namespace) -> int:
    raise NotImplementedError

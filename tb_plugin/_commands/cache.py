"""List or clear the cache."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(flags: argparse.Namespace) -> int:
    raise NotImplementedError

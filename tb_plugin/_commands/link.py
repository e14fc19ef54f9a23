"""Link an execution trace to its Kineto trace."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(flags: argparse.Namespace) -> int:
    raise NotImplementedError

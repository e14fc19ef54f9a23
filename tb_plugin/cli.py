"""The `tbtrace` command. Nothing is imported before `main` runs, so an early Ctrl-C is quiet."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence


def main(argv: "Sequence[str] | None" = None) -> int:
    try:
        from tb_plugin._commands.dispatch import run_command

        return run_command(argv)
    except KeyboardInterrupt:
        return 128 + 2  # as a shell reports SIGINT

"""The `jflow` command, a file for each subcommand."""

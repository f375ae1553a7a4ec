"""The `samestep` command. Each subcommand's module is imported only when it runs, so that --help is quick."""

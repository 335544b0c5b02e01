//! The command line: `run` and the admin commands.

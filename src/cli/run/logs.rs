//! The operator's log.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[group(id = "logs")]
pub struct Settings {
    /// How log lines are written
    #[arg(
        long,
        env = "MACHINEID_LOG_FORMAT",
        value_name = "FORMAT",
        value_enum,
        ignore_case = true,
        default_value = "text"
    )]
    log_format: Format,
    /// The least level that is logged: error, warn, info, debug or trace
    #[arg(long, env = "MACHINEID_LOG_LEVEL", value_name = "LEVEL", default_value = "info", value_parser = level)]
    log_level: tracing::Level,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn level(text: &str) -> Result<tracing::Level, tracing::metadata::ParseLevelError> {
    text.trim().parse()
}

impl Settings {
    /// Sends the log to standard error.
    pub fn install(&self) {
        // The clients repeat each failure that the operator reports with its context, and at their
        // lowest levels they print whole objects, Secrets too.
        let libraries =
            if self.log_level >= tracing::Level::DEBUG { LevelFilter::INFO } else { LevelFilter::OFF };
        let filter = Targets::new().with_default(libraries).with_target("machineid", self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

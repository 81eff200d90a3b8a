//! Messages on stderr, as text or JSON, kept clear of the progress bar.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use clap::{Args, ValueEnum};
use indicatif::{MultiProgress, ProgressBar};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{self, FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static INTERACTIVE: OnceLock<bool> = OnceLock::new();

#[derive(Args)]
#[command(next_help_heading = "Messages")]
pub(crate) struct Messages {
    /// The form of messages on stderr
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        env = "KIMPORT_LOG_FORMAT",
        value_name = "FORMAT"
    )]
    log_format: Format,
    /// Show only warnings and errors
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Show details such as retries and conflicts; twice, every fetch too
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Messages {
    pub(crate) fn install(&self) {
        let level = match (self.quiet, self.verbose) {
            (true, _) => Level::WARN,
            (_, 0) => Level::INFO,
            (_, 1) => Level::DEBUG,
            _ => Level::TRACE,
        };
        // Other crates' messages may quote requests, and so credentials.
        let ours = Targets::new().with_targets([("kimport", level), ("kafka_import_core", level)]);
        let layer = fmt::layer().with_writer(|| Stderr).with_ansi(false);
        let layer = match self.log_format {
            Format::Text => layer.event_format(Plain).boxed(),
            Format::Json => layer.json().flatten_event(true).with_target(false).boxed(),
        };
        tracing_subscriber::registry().with(layer.with_filter(ours)).init();
        INTERACTIVE.get_or_init(|| {
            self.log_format == Format::Text && !self.quiet && io::stderr().is_terminal()
        });
    }
}

/// A line at the bottom of the terminal, if someone is watching one.
pub(crate) fn progress_bar() -> Option<ProgressBar> {
    (INTERACTIVE.get() == Some(&true)).then(|| BARS.add(ProgressBar::no_length()))
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A closed stderr is no reason to stop an import.
        let _ = BARS.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The message alone, marked if it is a warning or an error.
struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for Plain
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut to: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        to.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        })?;
        context.format_fields(to.by_ref(), event)?;
        writeln!(to)
    }
}

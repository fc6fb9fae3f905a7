//! Writing for people and for programs.

use std::fmt::Display;
use std::io::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::text::steers;

pub(super) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(super) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(super) const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const FAINT: Style = Style::new().dimmed();
pub(super) const STRONG: Style = Style::new().bold();

#[derive(clap::Args)]
pub(super) struct Output {
    /// The form of the result
    #[arg(
        long = "output",
        short = 'o',
        id = "output",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub(super) format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

/// Standard output, where styles show only on a terminal.
pub(super) fn stdout() -> impl Write {
    anstream::stdout()
}

/// Others' text, with whatever could steer a terminal or forge a line spelt out instead.
pub(super) fn inert(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if steers(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// `1 request` or `2 requests`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn json(result: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        serde_json::to_string_pretty(result)?
    )?)
}

pub(super) fn error(message: impl Display) {
    writeln!(anstream::stderr(), "{BAD}error{BAD:#}: {}", inert(message)).ok();
}

pub(super) fn note(message: impl Display) {
    writeln!(
        anstream::stderr(),
        "{CAUTION}note{CAUTION:#}: {}",
        inert(message)
    )
    .ok();
}

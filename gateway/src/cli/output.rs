//! Prints results as text, JSON or CSV.

use std::fmt::Display;
use std::io::{BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::text::is_terminal_control;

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

/// For a result that has rows.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum TableFormat {
    Text,
    Json,
    Csv,
}

/// Standard output, where styles show only on a terminal.
pub(super) fn stdout() -> impl Write {
    anstream::stdout()
}

/// The text with every character escaped that could control a terminal or forge a line.
pub(super) fn inert(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if is_terminal_control(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// Prints a diff, indented and in colour.
pub(super) fn diff(out: &mut impl Write, diff: &str) -> std::io::Result<()> {
    for line in diff.lines() {
        let style = match line.as_bytes().first() {
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            _ => FAINT,
        };
        writeln!(out, "    {style}{}{style:#}", inert(line))?;
    }
    Ok(())
}

/// The text if the condition holds, and otherwise nothing.
pub(super) fn text_if(holds: bool, text: &str) -> &str {
    if holds { text } else { "" }
}

/// `1 request` or `2 requests`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn json(result: &impl Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(result)?;
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub(super) fn csv<const N: usize>(
    header: &str,
    rows: impl Iterator<Item = [String; N]>,
) -> std::io::Result<()> {
    let mut out = BufWriter::new(std::io::stdout().lock());
    writeln!(out, "{header}")?;
    for row in rows {
        writeln!(out, "{}", row.map(|text| cell(&text)).join(","))?;
    }
    out.flush()
}

/// A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first.
fn cell(text: &str) -> String {
    let text = inert(text);
    let is_formula = (text.trim_start()).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guard = if is_formula { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

/// Prints each message on a line of its own, as in `note: MESSAGE`.
pub(super) fn labelled(
    out: &mut impl Write,
    style: Style,
    label: &str,
    messages: impl IntoIterator<Item: Display>,
) -> std::io::Result<()> {
    for message in messages {
        writeln!(out, "{style}{label}{style:#}: {}", inert(message))?;
    }
    Ok(())
}

pub(super) fn error(message: impl Display) {
    labelled(&mut anstream::stderr(), BAD, "error", [message]).ok();
}

pub(super) fn note(message: impl Display) {
    labelled(&mut anstream::stderr(), CAUTION, "note", [message]).ok();
}

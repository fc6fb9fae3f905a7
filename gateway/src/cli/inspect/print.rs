//! A report as one screen of text.

use std::collections::{HashMap, HashSet};
use std::io::{Result, Write};

use crate::cli::output::{self, BAD, CAUTION, FAINT, GOOD, STRONG, counted, inert, text_if};
use crate::text::listed;
use crate::tools::inspect::{Finding, Name, Report, Row, Subject};

const WIDTH: usize = 100;
/// Without `--all`, about so many lines go to findings, and so many to the table.
const FINDING_LINES: usize = 24;
const ROWS: usize = 8;

pub(super) fn text(report: &Report, shows_all: bool) -> Result<()> {
    let mut out = output::stdout();
    let kinds = Vec::from_iter(report.findings.chunk_by(|a, b| a.name == b.name));
    // Each kind of finding gets its share, so that one can't push the others off the screen.
    let share = if shows_all {
        usize::MAX
    } else {
        FINDING_LINES / kinds.len().max(1)
    };
    let mut is_cut = false;
    for findings in &kinds {
        is_cut |= of_one_kind(&mut out, findings, share)?;
    }
    is_cut |= table(&mut out, report, shows_all)?;
    let mut unseen = report.unseen.clone();
    if !shows_all && unseen.len() > 1 {
        let things = unseen.iter().filter_map(|one| one.split(": ").next());
        (unseen, is_cut) = (vec![listed(&Vec::from_iter(things))], true);
    }
    for text in unseen {
        wrapped(
            &mut out,
            &format!("{CAUTION}not seen{CAUTION:#}     "),
            &text,
        )?;
    }
    let (style, policies) = (
        if kinds.is_empty() { GOOD } else { STRONG },
        report.policies.len(),
    );
    writeln!(
        out,
        "{style}{}{style:#} in {}{} and {policies} {}{}",
        counted(report.findings.len(), "finding"),
        text_if(report.is_of_cluster, "the cluster's "),
        counted(report.webhooks.len(), "webhook"),
        if policies == 1 { "policy" } else { "policies" },
        text_if(is_cut, "; --all shows the rest"),
    )
}

/// Returns whether it left some out.
fn of_one_kind(out: &mut impl Write, findings: &[Finding], mut room: usize) -> Result<bool> {
    let name = findings[0].name;
    let style = if name <= Name::FailingOpen {
        BAD
    } else {
        CAUTION
    };
    let mut label = format!("{style}{:<13}{style:#}", format!("{name:?}"));
    let (mut left, indent) = (findings.len(), " ".repeat(13));
    for same_remedy in grouped(findings.iter(), |one| parts(one).1) {
        if room == 0 && left < findings.len() {
            break;
        }
        for same_fact in grouped(same_remedy.iter().copied(), |one| parts(one).0) {
            let text = format!(
                "{}: {}",
                subjects(&same_fact, room == usize::MAX),
                parts(same_fact[0]).0
            );
            let lines = wrapped(out, &std::mem::replace(&mut label, indent.clone()), &text)?;
            left -= same_fact.len();
            if room != usize::MAX {
                room = room.saturating_sub(lines);
            }
            if room <= 1 {
                break;
            }
        }
        let lines = wrapped(
            out,
            &format!("{:>11}{GOOD}→{GOOD:#} ", ""),
            parts(same_remedy[0]).1,
        )?;
        if room != usize::MAX {
            room = room.saturating_sub(lines + 1);
        }
    }
    if left > 0 {
        writeln!(out, "{indent}{FAINT}and {left} more{FAINT:#}")?;
    }
    writeln!(out)?;
    Ok(left > 0)
}

/// What would happen, and the remedy.
fn parts(finding: &Finding) -> (&str, &str) {
    (finding.message.split_once("; ")).unwrap_or((&finding.message, ""))
}

/// In the order in which each key first comes.
fn grouped<T, K: std::hash::Hash + Eq>(
    items: impl Iterator<Item = T>,
    key: impl Fn(T) -> K,
) -> Vec<Vec<T>>
where
    T: Copy,
{
    let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let position = *positions.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(item);
    }
    groups
}

fn own_name(subject: &Subject) -> &str {
    subject.webhook.as_ref().unwrap_or(&subject.configuration)
}

fn subjects(findings: &[&Finding], names_all: bool) -> String {
    let names = grouped(findings.iter().map(|one| own_name(&one.subject)), |name| {
        name
    });
    match &Vec::from_iter(names.iter().map(|same| same[0]))[..] {
        [first, rest @ ..] if rest.len() > 1 && !names_all => {
            format!("{first} and {} more", rest.len())
        }
        names => listed(names),
    }
}

/// Prints the text after a label of 13 columns, and returns how many lines that took.
fn wrapped(out: &mut impl Write, label: &str, text: &str) -> Result<usize> {
    let mut lines = Vec::<String>::new();
    // What stands in backticks is for copying, so it stays on one line.
    let mut is_code = false;
    let text = inert(text);
    let words = text.split(|letter| {
        is_code ^= letter == '`';
        letter == ' ' && !is_code
    });
    for word in words {
        match lines
            .last_mut()
            .filter(|line| 13 + line.chars().count() + word.chars().count() < WIDTH)
        {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.into()),
        }
    }
    writeln!(out, "{label}{}", lines.join(&format!("\n{:13}", "")))?;
    Ok(lines.len())
}

/// Those with the worst findings come first. Returns whether it left some out.
fn table(out: &mut impl Write, report: &Report, shows_all: bool) -> Result<bool> {
    let worst = HashMap::<_, _>::from_iter(
        report
            .findings
            .iter()
            .rev()
            .map(|one| (&one.subject, one.name)),
    );
    let mut rows = Vec::from_iter(report.webhooks.iter().chain(&report.policies));
    rows.sort_by_key(|row| worst.get(&row.subject).map_or(u8::MAX, |name| *name as u8));
    let count = rows.len();
    if !shows_all && count > ROWS {
        // One large configuration must not push the others off the screen.
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(&row.subject.configuration));
        rows.truncate(ROWS);
    }
    let left = count - rows.len();
    let header = [
        "NAME",
        "TAKES",
        "FAILS",
        "WAITS",
        "READY",
        "CA UNTIL",
        "MEAN",
        "DENIED",
        "FAILED",
        "MANAGED BY",
        "CONFIGURATION",
    ];
    let mut cells = vec![header.map(String::from)];
    cells.extend(rows.iter().map(|row| cells_of(row, shows_all).map(inert)));
    // A column that no row fills takes no room.
    let width = |column: usize| {
        let is_filled = cells[1..].iter().any(|row| !row[column].is_empty());
        cells
            .iter()
            .map(|row| row[column].chars().count() + 2)
            .max()
            .filter(|_| is_filled)
    };
    let mut used = 0;
    let widths: [_; 11] = std::array::from_fn(|column| {
        used += width(column).unwrap_or(0);
        width(column).filter(|_| shows_all || used <= WIDTH + 2)
    });
    for (number, row) in cells.iter().enumerate().filter(|_| !rows.is_empty()) {
        let line = String::from_iter(
            row.iter()
                .zip(widths)
                .filter_map(|(cell, width)| Some(format!("{cell:<0$}", width?))),
        );
        let style = if number == 0 {
            FAINT
        } else {
            anstyle::Style::new()
        };
        writeln!(out, "{style}{}{style:#}", line.trim_end())?;
    }
    if left > 0 {
        writeln!(out, "{FAINT}and {left} more{FAINT:#}")?;
    }
    write!(out, "{}", text_if(!rows.is_empty(), "\n"))?;
    Ok(left > 0 || !shows_all && used > WIDTH + 2)
}

fn cells_of(row: &Row, is_whole: bool) -> [String; 11] {
    let cut = |text: &str, most: usize| match text.char_indices().nth(most).filter(|_| !is_whole) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.to_owned(),
    };
    let takes = match &row.takes()[..] {
        [first, rest @ ..] if !is_whole => {
            let more = format!(" +{}", rest.len());
            cut(first.split('.').next().unwrap_or(first), 16) + text_if(!rest.is_empty(), &more)
        }
        all => all.join(","),
    };
    let fails = match row.failure_policy {
        _ if row.is_parked => "parked",
        admission_gateway_config::FailurePolicy::Fail => "closed",
        admission_gateway_config::FailurePolicy::Ignore => "open",
    };
    let calls = row.calls.filter(|calls| calls.count > 0);
    let cells = [
        Some(cut(own_name(&row.subject), 34)),
        Some(takes),
        Some(fails.into()),
        row.timeout_seconds.map(|seconds| format!("{seconds}s")),
        row.ready_endpoints.map(|count| count.to_string()),
        row.ca_expires.map(|end| end.strftime("%F").to_string()),
        calls.map(|calls| format!("{:.0}ms", 1000.0 * calls.seconds / calls.count as f64)),
        calls.map(|calls| calls.rejections.to_string()),
        calls.map(|calls| calls.failures.to_string()),
        (row.managed_by.as_ref()).map(|who| cut(who.trim_start_matches("the "), 28)),
        is_whole.then(|| {
            format!(
                "{}/{}",
                row.subject.kind.to_lowercase(),
                row.subject.configuration
            )
        }),
    ];
    cells.map(Option::unwrap_or_default)
}

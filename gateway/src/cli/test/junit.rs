//! Test results as JUnit XML, with one suite for each file of cases.

use std::io::{Result, Write};

use super::CaseCounts;
use crate::cli::output::inert;
use crate::tools::test::{CaseResult, CaseStatus};

pub(super) fn write(
    out: &mut impl Write,
    results: &[CaseResult],
    skipped: &[String],
) -> Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, "<testsuites {}>", totals(results))?;
    for suite in results.chunk_by(|a, b| a.file == b.file) {
        let file = escape(&suite[0].file);
        writeln!(out, r#"  <testsuite name="{file}" {}>"#, totals(suite))?;
        if !skipped.is_empty() {
            let names = escape(&skipped.join(", "));
            writeln!(
                out,
                r#"    <properties><property name="skipped backends" value="{names}"/></properties>"#
            )?;
        }
        for case in suite {
            let (name, line, time) = (escape(&case.name), case.line, case.elapsed.as_secs_f64());
            writeln!(
                out,
                r#"    <testcase name="{name}" classname="{file}" file="{file}" line="{line}" time="{time:.3}">"#
            )?;
            write_outcome(out, case)?;
            writeln!(out, "    </testcase>")?;
        }
        writeln!(out, "  </testsuite>")?;
    }
    writeln!(out, "</testsuites>")
}

fn totals(results: &[CaseResult]) -> String {
    let counts = CaseCounts::of(results);
    let (cases, failed, errors) = (counts.cases, counts.failed, counts.errors);
    let time: f64 = results.iter().map(|case| case.elapsed.as_secs_f64()).sum();
    format!(r#"tests="{cases}" failures="{failed}" errors="{errors}" time="{time:.3}""#)
}

fn write_outcome(out: &mut impl Write, case: &CaseResult) -> Result<()> {
    let (element, message, details) = match case.status {
        CaseStatus::Passed => return Ok(()),
        CaseStatus::Error => ("error", case.errors.join("; "), case.errors.join("\n")),
        CaseStatus::Failed => {
            let fields: Vec<_> = case.mismatches.iter().map(|one| one.field).collect();
            let diffs = case.mismatches.iter();
            let diffs = diffs.map(|one| format!("{}:\n{}", one.field, one.diff));
            let message = format!("not as expected: {}", fields.join(", "));
            ("failure", message, diffs.collect())
        }
    };
    let lines: Vec<_> = details.lines().map(escape).collect();
    let (message, details) = (escape(&message), lines.join("\n"));
    writeln!(
        out,
        r#"      <{element} message="{message}">{details}</{element}>"#
    )
}

/// XML can't hold most control characters, U+FFFE or U+FFFF even as references, so they are spelt out.
fn escape(text: &str) -> String {
    let references = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&quot;"),
        ('\u{FFFE}', r"\u{fffe}"),
        ('\u{FFFF}', r"\u{ffff}"),
    ];
    (references.iter()).fold(inert(text), |text, (from, to)| text.replace(*from, to))
}

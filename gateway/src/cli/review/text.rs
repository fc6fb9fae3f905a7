//! The result of one request, for people.

use std::io::Write;

use admission_gateway_config::Action;
use anstyle::Style;

use crate::cli::output::{self, BAD, CAUTION, FAINT, GOOD, inert, text_if};
use crate::record::{Agreement, CallRecord, Outcome, describe_waiver};
use crate::tools::review::Reviewed;

pub(super) fn print(
    out: &mut impl Write,
    reviewed: &Reviewed,
    explain: bool,
) -> std::io::Result<()> {
    let is_denied = reviewed
        .calls
        .iter()
        .any(|call| call.effect == Outcome::Denied);
    let (style, verdict) = match reviewed.allowed {
        false if is_denied => (BAD, "denied "),
        false => (BAD, "failed "),
        true if reviewed.exempt.is_some() => (FAINT, "exempt "),
        true if reviewed.calls.is_empty() => (FAINT, "allowed"),
        true => (GOOD, "allowed"),
    };
    let unrouted = reviewed.is_unrouted().then_some("no route matches");
    let unasked = reviewed.exempt.as_deref().or(unrouted);
    let unasked = unasked.map(|why| format!(", {why}")).unwrap_or_default();
    let (about, file, line) = (inert(&reviewed.about), inert(&reviewed.file), reviewed.line);
    writeln!(
        out,
        "{style}{verdict}{style:#} {about} {FAINT}({file}:{line}{unasked}){FAINT:#}"
    )?;
    for call in &reviewed.calls {
        print_findings(out, call, reviewed.owners.get(&*call.backend))?;
    }
    for name in &reviewed.skipped {
        writeln!(out, "  {CAUTION}not checked by{CAUTION:#} {name}: skipped")?;
    }
    output::diff(out, reviewed.diff.as_deref().unwrap_or_default())?;
    for shadow in &reviewed.shadows {
        if explain || shadow.result != Agreement::Same {
            let (name, result) = (&shadow.call.backend, inert(shadow.describe()));
            writeln!(out, "  {CAUTION}shadow{CAUTION:#} {name} {result}")?;
        }
    }
    for note in &reviewed.notes {
        writeln!(out, "  {CAUTION}note{CAUTION:#}: {}", inert(note))?;
    }
    if explain {
        print_explanation(out, reviewed)?;
    }
    Ok(())
}

fn print_findings(
    out: &mut impl Write,
    call: &CallRecord,
    owner: Option<&String>,
) -> std::io::Result<()> {
    let finding = match call.effect {
        Outcome::Denied => Some((BAD, "denied by")),
        Outcome::FailedClosed => Some((BAD, "refused after a failed call to")),
        Outcome::FailedOpen => Some((CAUTION, "not checked by")),
        Outcome::WouldDeny if call.action == Action::Audit => Some((CAUTION, "would be denied by")),
        Outcome::Patched => Some((Style::new(), "patched by")),
        Outcome::WouldPatch => Some((Style::new(), "would be patched by")),
        // Under `Warn` a denial is among the warnings.
        Outcome::Allowed | Outcome::Warned | Outcome::WouldDeny | Outcome::Skipped => None,
    };
    if let Some((style, finding)) = finding {
        let colon = if call.message.is_empty() { "" } else { ": " };
        let (backend, message) = (&call.backend, inert(call.describe()));
        let owner = owner
            .map(|owner| format!(" (owner: {})", inert(owner)))
            .unwrap_or_default();
        writeln!(
            out,
            "  {style}{finding}{style:#} {backend}{colon}{message}{owner}"
        )?;
    }
    for warning in &call.warnings {
        writeln!(out, "  {CAUTION}warning{CAUTION:#}: {}", inert(warning))?;
    }
    Ok(())
}

fn subject(is_template: bool) -> &'static str {
    text_if(is_template, " on the Pod template")
}

fn print_explanation(out: &mut impl Write, reviewed: &Reviewed) -> std::io::Result<()> {
    for fit in &reviewed.routes {
        let (style, result) = match fit.clause {
            None if fit.matched => (GOOD, "matches".into()),
            None => (CAUTION, "can't be decided".into()),
            Some(clause) => (FAINT, format!("misses on {clause}")),
        };
        let (route, reason) = (&fit.route, inert(&fit.reason));
        let subject = subject(fit.template);
        writeln!(
            out,
            "  route {route}{subject} {style}{result}{style:#}: {reason}"
        )?;
    }
    for call in &reviewed.calls {
        writeln!(
            out,
            "  backend {}{} ({:?}, by {}): {}{} in {:.1} ms, cache {}",
            call.backend,
            subject(call.template),
            call.action,
            call.routes.join(", "),
            call.effect.as_str().replace('_', " "),
            describe_waiver(&call.exception),
            call.elapsed_ms,
            call.cache.as_str()
        )?;
    }
    Ok(())
}

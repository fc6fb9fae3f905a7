//! The result of a scan, as text, JSON or CSV.

use std::io::Write;

use admission_gateway_config::{Action, Exception, Until};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::output::{self, BAD, CAUTION, FAINT, STRONG, TableFormat, counted, inert};
use crate::tools::scan::findings::Findings;
use crate::tools::scan::reports::Published;
use crate::tools::scan::scope::{NotScannable, Part};

pub(super) struct Outcome<'a> {
    pub(super) findings: &'a Findings,
    pub(super) unused: Vec<&'a Exception>,
    pub(super) errors: Vec<String>,
    pub(super) published: Option<&'a Published>,
    pub(super) now: Timestamp,
}

#[derive(Serialize)]
struct Row<'a> {
    namespace: &'a str,
    kind: &'a str,
    name: &'a str,
    backend: &'a str,
    action: Action,
    message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    until: Option<Until>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tolerated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    template: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    complete: bool,
    summary: Value,
    findings: Vec<Row<'a>>,
    unused_exceptions: Vec<&'a str>,
    shadows: Vec<Value>,
    not_scannable: &'a [NotScannable],
    #[serde(skip_serializing_if = "Option::is_none")]
    published: Option<&'a Published>,
    errors: &'a [String],
}

impl Outcome<'_> {
    /// By namespace, then by backend.
    fn rows(&self) -> Vec<Row<'_>> {
        let all = self.findings.all.iter();
        let mut rows = Vec::from_iter(all.map(|((target, backend), finding)| Row {
            namespace: &target.namespace,
            kind: &target.kind.name,
            name: &target.name,
            backend,
            action: finding.action(),
            message: &finding.message,
            exception: finding.exception.as_deref(),
            until: finding.until,
            owner: finding.owner.as_deref(),
            tolerated: finding.is_tolerated(),
            template: finding.about_template,
        }));
        rows.sort_by_key(|row| (row.namespace, row.backend));
        rows
    }

    pub(super) fn text(&self) -> std::io::Result<()> {
        let (mut out, rows) = (output::stdout(), self.rows());
        for in_namespace in rows.chunk_by(|a, b| a.namespace == b.namespace) {
            match in_namespace[0].namespace {
                "" => writeln!(out, "{STRONG}cluster-scoped{STRONG:#}")?,
                name => writeln!(out, "{STRONG}namespace {}{STRONG:#}", inert(name))?,
            }
            for of_backend in in_namespace.chunk_by(|a, b| a.backend == b.backend) {
                writeln!(out, "  {}", of_backend[0].backend)?;
                of_backend.iter().try_for_each(|row| row.print(&mut out))?;
            }
        }
        self.shadows_as_text(&mut out)?;
        for exception in &self.unused {
            let ended = exception.until.filter(|_| exception.has_ended(self.now));
            let state = ended.map_or("covers nothing".into(), |day| format!("ended on {day}"));
            let name = &exception.name;
            writeln!(out, "{CAUTION}unused{CAUTION:#}: exception {name} {state}")?;
        }
        let uncovered = self.findings.uncovered();
        writeln!(
            out,
            "{} and {} scanned: {}, and {} under an exception",
            counted(self.findings.objects, "object"),
            counted(self.findings.templates, "Pod template"),
            counted(uncovered, "finding"),
            rows.len() - uncovered,
        )?;
        self.published.map_or(Ok(()), |published| {
            let (written, deleted) = (counted(published.written, "Report"), published.deleted);
            let events = counted(published.events, "Event");
            writeln!(out, "{written} written, {deleted} deleted, {events} sent")
        })
    }

    pub(super) fn json(&self) -> anyhow::Result<()> {
        let (findings, uncovered) = (self.findings, self.findings.uncovered());
        output::json(&Document {
            complete: findings.gaps.is_empty(),
            summary: json!({
                "objects": findings.objects, "templates": findings.templates,
                "uncovered": uncovered, "excepted": findings.all.len() - uncovered,
            }),
            findings: self.rows(),
            unused_exceptions: self.unused.iter().map(|one| &*one.name).collect(),
            shadows: self.shadows_as_json(),
            not_scannable: &findings.not_scannable,
            published: self.published,
            errors: &self.errors,
        })
    }

    pub(super) fn csv(&self) -> std::io::Result<()> {
        let rows = self.rows().into_iter().map(|row| {
            let (action, exception) = (format!("{:?}", row.action), row.exception.unwrap_or(""));
            let until = row.until.map(|until| until.to_string()).unwrap_or_default();
            #[rustfmt::skip]
            let cells = [
                row.namespace, row.kind, row.name, row.backend, &action, row.message, exception,
                &until, row.owner.unwrap_or(""), &row.tolerated.to_string(),
            ];
            cells.map(String::from)
        });
        output::csv(
            "namespace,kind,name,backend,action,message,exception,until,owner,tolerated",
            rows,
        )
    }

    pub(super) fn only_shadows(&self, format: TableFormat) -> anyhow::Result<()> {
        let rows = self.findings.shadows.iter().flat_map(|(name, shadow)| {
            shadow.differences.iter().map(|(at, (result, message))| {
                [
                    &*at.namespace,
                    &at.kind.name,
                    &at.name,
                    name,
                    &shadow.primary,
                    result,
                    message,
                ]
                .map(String::from)
            })
        });
        match format {
            TableFormat::Text => self.shadows_as_text(&mut output::stdout())?,
            TableFormat::Csv => {
                output::csv("namespace,kind,name,shadow,primary,result,message", rows)?
            }
            TableFormat::Json => output::json(&json!({
                "complete": self.findings.gaps.is_empty(), "shadows": self.shadows_as_json(), "errors": self.errors,
            }))?,
        }
        Ok(())
    }

    fn shadows_as_text(&self, out: &mut impl Write) -> std::io::Result<()> {
        for (name, shadow) in &self.findings.shadows {
            let counts = shadow.results.iter();
            let counts = counts.map(|(result, count)| match *result {
                "same" | "failed" => format!("{count} {result}"),
                _ => format!("{count} different in {result}"),
            });
            let (primary, counts) = (&shadow.primary, Vec::from_iter(counts).join(", "));
            writeln!(
                out,
                "{STRONG}shadow {name}{STRONG:#} of {primary}: {counts}"
            )?;
            for (target, (result, denial)) in &shadow.differences {
                let difference = match (*result, denial.as_str()) {
                    ("verdict", "") => "allows it".into(),
                    ("verdict", _) => format!("denies it: {}", inert(denial)),
                    _ => format!("differs in {result}"),
                };
                writeln!(out, "  {}: {difference}", inert(target))?;
            }
        }
        Ok(())
    }

    fn shadows_as_json(&self) -> Vec<Value> {
        let shadows = self.findings.shadows.iter().map(|(name, shadow)| {
            let differences = shadow.differences.iter().map(|(at, (result, message))| {
                json!({
                    "namespace": at.namespace, "kind": at.kind.name, "name": at.name,
                    "result": result, "message": message,
                })
            });
            json!({
                "backend": name, "primary": shadow.primary, "results": shadow.results,
                "differences": Vec::from_iter(differences),
            })
        });
        shadows.collect()
    }

    /// What was left out and what went wrong, on standard error.
    pub(super) fn remarks(&self) {
        for NotScannable { part, reason } in &self.findings.not_scannable {
            let (what, name) = match part {
                Part::Route(name) => ("route", name),
                Part::Backend(name) => ("backend", name),
            };
            output::note(format_args!("{what} {name} is not scannable: {reason}"));
        }
        for (name, shadow) in &self.findings.shadows {
            if let Some(why) = &shadow.failure {
                output::note(format_args!("shadow {name} failed: {why}"));
            }
        }
        self.errors.iter().for_each(output::error);
    }
}

impl Row<'_> {
    fn print(&self, out: &mut impl Write) -> std::io::Result<()> {
        let (style, state) = match (self.exception, self.action) {
            (Some(name), _) => {
                let until = self.until.map(|until| format!(", until {until}"));
                (
                    FAINT,
                    format!("exception {name}{}", until.unwrap_or_default()),
                )
            }
            _ if self.tolerated => (CAUTION, "tolerated".into()),
            (None, Action::Deny) => (BAD, "Deny".into()),
            (None, action) => (CAUTION, format!("{action:?}")),
        };
        let (kind, name, message) = (inert(self.kind), inert(self.name), inert(self.message));
        let about = if self.template { "Pod template: " } else { "" };
        writeln!(
            out,
            "    {kind}/{name} {style}({state}){style:#}: {about}{message}"
        )
    }
}

//! `policies`.

use std::io::Write;

use admission_gateway_backends::Labels;
use admission_gateway_config::{Action, Exception, FailurePolicy, Problems};
use anyhow::ensure;
use serde_json::json;

use super::input::{Clock, Configuration};
use super::output::{self, FAINT, STRONG, TableFormat, inert};
use super::{Status, review, scan};
use crate::tools::policies::{self, Policy};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    config: Configuration,
    /// The namespace
    #[arg(long, short = 'n', value_parser = scan::namespace)]
    namespace: String,
    /// Its labels; '' for none [default: list the routes that depend on them too]
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = review::labels)]
    namespace_labels: Vec<Labels>,
    #[command(flatten)]
    clock: Clock,
    /// The form of the result
    #[arg(long, short = 'o', value_name = "FORMAT", default_value = "text")]
    output: TableFormat,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let (checked, mut invalid_teams) = args.config.load()?;
    let (config, namespace) = (&checked.config, &args.namespace);
    let labels = review::merged_labels(&args.namespace_labels);
    let found = policies::in_namespace(config, namespace, labels.clone(), args.clock.now());
    let hash =
        Some(&*checked.hash).filter(|_| !args.config.is_values() && invalid_teams.is_empty());
    invalid_teams.retain(|team, _| policies::may_be_teams(config, team, namespace, labels.clone()));
    let is_exempt = config.registration.exempt_namespaces().contains(namespace);
    invalid_teams.retain(|_, _| !is_exempt);
    match args.output {
        TableFormat::Json => output::json(
            &json!({"namespace": namespace, "hash": hash, "exempt": is_exempt, "complete": invalid_teams.is_empty(), "policies": found}),
        )?,
        TableFormat::Csv => csv(&found, namespace, hash.unwrap_or_default())?,
        TableFormat::Text => {
            let mut out = output::stdout();
            found.iter().try_for_each(|policy| text(&mut out, policy))?;
            let summary = match found.len() {
                0 if is_exempt => format!("{namespace} is exempt from every policy"),
                count if !invalid_teams.is_empty() => {
                    format!("{count} known, and maybe more that apply in {namespace}")
                }
                1 => format!("1 policy applies in {namespace}"),
                count => format!("{count} policies apply in {namespace}"),
            };
            let under = hash.map(|hash| format!(", under configuration {hash}"));
            writeln!(out, "{summary}{}", under.unwrap_or_default())?;
        }
    }
    let problems: Vec<_> = invalid_teams.into_values().flat_map(|all| all.0).collect();
    ensure!(problems.is_empty(), Problems(problems));
    Ok(Status::Fine)
}

fn text(out: &mut impl Write, policy: &Policy) -> std::io::Result<()> {
    let (backend, action, route) = (policy.backend, policy.action, policy.route);
    let is_enforced = action == Action::Deny;
    let fails_open = is_enforced && policy.failure_policy == FailurePolicy::Ignore;
    let tolerates = is_enforced && policy.existing_violations == Action::Warn;
    let traits = [
        (policy.mutating, "mutates"),
        (fails_open, "fails open"),
        (tolerates, "only warns of existing violations"),
    ];
    let traits = traits.iter().filter(|(holds, _)| *holds);
    let traits: String = traits.map(|(_, words)| format!(", {words}")).collect();
    writeln!(
        out,
        "{STRONG}{backend}{STRONG:#}: {action:?}{traits} {FAINT}(route {route}){FAINT:#}"
    )?;
    let workloads = policy.workloads.map(|action| format!("{action:?}"));
    let about = policy.description.map(|text| text.trim().to_owned());
    for (label, values) in [
        ("about", Vec::from_iter(about)),
        ("on", policy.resources.clone()),
        ("only if", policy.only_if.clone()),
        ("workloads", Vec::from_iter(workloads)),
        ("exception", exceptions(policy)),
        ("owner", Vec::from_iter(policy.owner.map(String::from))),
    ] {
        for value in values {
            writeln!(out, "  {FAINT}{label:<9}{FAINT:#}  {}", inert(value))?;
        }
    }
    writeln!(out)
}

fn exceptions(policy: &Policy) -> Vec<String> {
    policy.exceptions.iter().map(|one| described(one)).collect()
}

fn described(exception: &Exception) -> String {
    let names = [&exception.workloads, &exception.objects];
    let names: Vec<_> = names.into_iter().flatten().flatten().cloned().collect();
    let labels = Some(&exception.object_selector).filter(|selector| !selector.is_empty());
    let limits = [
        (!names.is_empty()).then(|| format!(" for {}", names.join(", "))),
        labels.map(|selector| format!(" with labels {}", policies::written(selector))),
        (exception.users.as_ref()).map(|users| format!(" by {}", users.join(", "))),
        (exception.message.as_ref()).map(|pattern| format!(" on the message {pattern:?}")),
        (exception.checks.as_ref()).map(|ids| format!(" only of the checks {}", ids.join(", "))),
        exception.until.map(|until| format!(" until {until}")),
    ];
    let limits: String = limits.into_iter().flatten().collect();
    let (name, action, reason) = (&exception.name, exception.action, &exception.reason);
    format!("{name}: {action:?}{limits} ({reason})")
}

fn csv(policies: &[Policy], namespace: &str, hash: &str) -> std::io::Result<()> {
    let header = "namespace,backend,route,action,workloads,resources,only_if,exceptions,owner,description,hash";
    let rows = policies.iter().map(|policy| {
        [
            namespace.to_owned(),
            policy.backend.into(),
            policy.route.into(),
            format!("{:?}", policy.action),
            (policy.workloads.map(|action| format!("{action:?}"))).unwrap_or_default(),
            policy.resources.join("; "),
            policy.only_if.join("; "),
            exceptions(policy).join("; "),
            policy.owner.unwrap_or_default().into(),
            policy.description.unwrap_or_default().into(),
            hash.into(),
        ]
    });
    output::csv(header, rows)
}

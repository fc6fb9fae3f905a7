//! The policies of one namespace or of all, as text, JSON or CSV.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use admission_gateway_config::{Action, Exception, FailurePolicy};
use serde::Serialize;
use serde_json::json;

use crate::cli::output::{self, FAINT, STRONG, counted, inert};
use crate::cli::overrides::as_json;
use crate::record::Override;
use crate::tools::policies::{self, Policy};

pub(super) struct Listing<'a> {
    pub(super) places: Vec<Place<'a>>,
    pub(super) is_of_all: bool,
    /// Unknown without a cluster.
    pub(super) overrides: Option<&'a Vec<Override>>,
    pub(super) hash: Option<&'a str>,
    pub(super) is_complete: bool,
}

#[derive(Serialize)]
pub(super) struct Place<'a> {
    /// Empty for the objects that have none.
    pub(super) namespace: &'a str,
    pub(super) exempt: bool,
    pub(super) policies: Vec<Policy<'a>>,
}

impl Listing<'_> {
    pub(super) fn json(&self) -> anyhow::Result<()> {
        let mut all = match &self.places[..] {
            [only] if !self.is_of_all => json!(only),
            places => json!({"namespaces": places}),
        };
        (all["hash"], all["complete"]) = (json!(self.hash), self.is_complete.into());
        all["overrides"] = json!(
            self.overrides
                .map(|all| Vec::from_iter(all.iter().map(as_json)))
        );
        output::json(&all)
    }

    pub(super) fn text(&self) -> std::io::Result<()> {
        // A policy is printed once, with all the namespaces in which it reads the same.
        let (mut positions, mut groups) = (BTreeMap::new(), Vec::<Vec<_>>::new());
        for place in &self.places {
            for policy in &place.policies {
                let key = (
                    policy.route,
                    policy.backend,
                    &policy.resources,
                    &policy.only_if,
                );
                let position = *positions.entry(key).or_insert(groups.len());
                groups.resize_with(groups.len().max(position + 1), Vec::new);
                groups[position].push((place.namespace, policy));
            }
        }
        let mut out = output::stdout();
        groups
            .iter()
            .try_for_each(|group| self.policy(&mut out, group))?;
        let exempt = Vec::from_iter(
            self.places
                .iter()
                .filter(|one| one.exempt)
                .map(|one| one.namespace),
        );
        let place = match &self.places[..] {
            [only] if !self.is_of_all => only.namespace,
            _ => "the cluster",
        };
        if self.is_of_all && !exempt.is_empty() {
            writeln!(
                out,
                "{STRONG}exempt{STRONG:#} from every policy: {}\n",
                exempt.join(", ")
            )?;
        }
        let count = HashSet::<_>::from_iter(positions.keys().map(|key| (key.0, key.1))).len();
        let summary = match count {
            0 if exempt == [place] => format!("{place} is exempt from every policy"),
            _ if !self.is_complete => {
                format!("{count} known, and maybe more that apply in {place}")
            }
            1 => format!("1 policy applies in {place}"),
            _ => format!("{count} policies apply in {place}"),
        };
        let under = self
            .hash
            .map(|hash| format!(", under configuration {hash}"));
        writeln!(out, "{summary}{}", under.unwrap_or_default())
    }

    fn policy(&self, out: &mut impl Write, group: &[(&str, &Policy)]) -> std::io::Result<()> {
        let policy = group[0].1;
        let (backend, action, route) = (policy.backend, &policy.in_force, policy.route);
        let is_enforced = action == "Deny";
        let traits = [
            (policy.mutating, "mutates"),
            (
                is_enforced && policy.failure_policy == FailurePolicy::Ignore,
                "fails open",
            ),
            (
                is_enforced && policy.existing_violations == Action::Warn,
                "only warns of existing violations",
            ),
            (
                action == "Off" && policy.overridden.is_none(),
                "since the gateway is not registered",
            ),
        ];
        let traits = traits.iter().filter(|(holds, _)| *holds);
        let traits: String = traits.map(|(_, words)| format!(", {words}")).collect();
        writeln!(
            out,
            "{STRONG}{backend}{STRONG:#}: {action}{traits} {FAINT}(route {route}){FAINT:#}"
        )?;
        let namespaces = Vec::from_iter(group.iter().map(|one| {
            if one.0.is_empty() {
                "no namespace"
            } else {
                one.0
            }
        }));
        let exceptions = |of: for<'a> fn(&'a Policy<'a>) -> &'a [&'a Exception]| {
            let mut seen = HashSet::new();
            let all = group
                .iter()
                .flat_map(|one| of(one.1))
                .filter(|one| seen.insert(&one.name));
            Vec::from_iter(all.map(|one| described(one, self.is_of_all)))
        };
        let overridden = policy
            .overridden
            .map(|one| format!("{}, in place of {:?}", one.describe(), policy.action));
        for (label, values) in [
            (
                "about",
                Vec::from_iter(policy.description.map(|text| text.trim().to_owned())),
            ),
            ("override", Vec::from_iter(overridden)),
            ("on", policy.resources.clone()),
            (
                "in",
                Vec::from_iter(self.is_of_all.then(|| namespaces.join(", "))),
            ),
            ("only if", policy.only_if.clone()),
            (
                "workloads",
                Vec::from_iter(policy.workloads.filter(|_| action != "Off").map(|own| {
                    let cap = policy.overridden.and_then(|one| one.action);
                    format!("{:?}", own.min(cap.unwrap_or(own)))
                })),
            ),
            ("exception", exceptions(|one| &one.exceptions)),
            ("ended", exceptions(|one| &one.ended_exceptions)),
            ("owner", Vec::from_iter(policy.owner.map(String::from))),
        ] {
            for value in values {
                writeln!(out, "  {FAINT}{label:<9}{FAINT:#}  {}", inert(value))?;
            }
        }
        writeln!(out)
    }

    pub(super) fn csv(&self) -> std::io::Result<()> {
        let header = "namespace,backend,route,action,workloads,resources,only_if,exceptions,owner,description,hash,\
                      in_force,existing_violations,failure_policy,override,ended_exceptions";
        let hash = self.hash.unwrap_or_default();
        let listed = |all: &[&Exception]| {
            Vec::from_iter(all.iter().map(|one| described(one, false))).join("; ")
        };
        let rows = self.places.iter().flat_map(|place| {
            let rows = place.policies.iter().map(|policy| {
                [
                    place.namespace.to_owned(),
                    policy.backend.into(),
                    policy.route.into(),
                    format!("{:?}", policy.action),
                    (policy.workloads.map(|action| format!("{action:?}"))).unwrap_or_default(),
                    policy.resources.join("; "),
                    policy.only_if.join("; "),
                    listed(&policy.exceptions),
                    policy.owner.unwrap_or_default().into(),
                    policy.description.unwrap_or_default().into(),
                    hash.into(),
                    policy.in_force.clone(),
                    format!("{:?}", policy.existing_violations),
                    format!("{:?}", policy.failure_policy),
                    policy.overridden.map(Override::describe).unwrap_or_default(),
                    listed(&policy.ended_exceptions),
                ]
            });
            #[rustfmt::skip]
            let exempt = [place.namespace, "", "", "", "", "", "", "", "", "", hash, "Exempt", "", "", "", ""];
            rows.chain((place.exempt && self.is_of_all).then(|| exempt.map(String::from)))
        });
        output::csv(header, rows)
    }
}

fn described(exception: &Exception, with_namespaces: bool) -> String {
    let names = [&exception.workloads, &exception.objects];
    let names: Vec<_> = names.into_iter().flatten().flatten().cloned().collect();
    let labels = Some(&exception.object_selector).filter(|selector| !selector.is_empty());
    let namespaces = Some(&exception.namespaces).filter(|all| with_namespaces && !all.is_empty());
    let limits = [
        namespaces.map(|all| format!(" in {}", all.join(", "))),
        (!names.is_empty()).then(|| format!(" for {}", names.join(", "))),
        labels.map(|selector| format!(" with labels {}", policies::written(selector))),
        (exception.users.as_ref()).map(|users| format!(" by {}", users.join(", "))),
        (exception.message.as_ref()).map(|pattern| format!(" on the message {pattern:?}")),
        (exception.violations.as_ref())
            .map(|all| format!(" on {}", counted(all.len(), "listed violation"))),
        (exception.checks.as_ref()).map(|ids| format!(" only of the checks {}", ids.join(", "))),
        exception.until.map(|until| format!(" until {until}")),
        exception
            .owner
            .as_ref()
            .map(|owner| format!(", owner: {owner}")),
    ];
    let limits: String = limits.into_iter().flatten().collect();
    let (name, action, reason) = (&exception.name, exception.action, &exception.reason);
    format!("{name}: {action:?}{limits} ({reason})")
}

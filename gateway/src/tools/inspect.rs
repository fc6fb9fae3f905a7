//! Looks at the admission of a cluster, or of release manifests. It only reads, and calls no webhook.

mod facts;
mod findings;
mod metrics;
mod policies;
mod servers;
mod timeouts;

use admission_gateway_config::{FailurePolicy, Match, Problems, Rule};
use jiff::Timestamp;
use serde::Serialize;

pub(crate) use self::facts::Facts;
use self::metrics::Calls;
use super::import::manifests::Configuration;
use super::import::{Manifests, Notes, managers};
use super::qualified;
use crate::cluster::webhook::Webhook;

#[derive(Default, Serialize)]
pub(crate) struct Report {
    /// The worst first.
    pub(crate) findings: Vec<Finding>,
    pub(crate) webhooks: Vec<Row>,
    pub(crate) policies: Vec<Row>,
    /// What could not be read, and why.
    pub(crate) unseen: Vec<String>,
    #[serde(skip)]
    pub(crate) is_of_cluster: bool,
}

/// The worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Name {
    NoEndpoints,
    Certificate,
    Lockout,
    Parked,
    FailingOpen,
    Secrets,
    Timeouts,
    OneReplica,
    Bypass,
    NoEffect,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) name: Name,
    #[serde(flatten)]
    pub(crate) subject: Subject,
    /// What would happen, then `; ` and the remedy.
    pub(crate) message: String,
}

/// A webhook, or a policy, which has no `webhook`.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Subject {
    pub(crate) kind: String,
    pub(crate) configuration: String,
    pub(crate) webhook: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    #[serde(flatten)]
    pub(crate) subject: Subject,
    #[serde(rename = "match")]
    matcher: Match,
    pub(crate) failure_policy: FailurePolicy,
    pub(crate) timeout_seconds: Option<u32>,
    pub(crate) managed_by: Option<String>,
    pub(crate) is_parked: bool,
    pub(crate) ready_endpoints: Option<usize>,
    pub(crate) ca_expires: Option<Timestamp>,
    pub(crate) calls: Option<Calls>,
}

/// One webhook, as the findings need it.
struct Hook<'a> {
    configuration: &'a Configuration,
    written: Webhook,
    matcher: Match,
    /// The parts of its rules that can match nothing.
    dead: Vec<String>,
}

impl Report {
    /// Fails on a webhook that can't be decoded.
    pub(crate) async fn of(
        manifests: &Manifests,
        mut facts: Facts,
        now: Timestamp,
    ) -> Result<Self, Problems> {
        let (mut hooks, mut problems, unwanted) = (Vec::new(), Vec::new(), &mut Notes::default());
        for configuration in manifests.in_order(unwanted) {
            for origin in configuration.webhooks(unwanted) {
                match origin.decode(unwanted) {
                    Ok(written) => hooks.push(Hook::new(configuration, written)),
                    Err(found) => problems.extend(found),
                }
            }
        }
        if !problems.is_empty() {
            return Err(Problems(problems));
        }
        facts.read_about(&hooks).await;
        let mut report = Self::default();
        for hook in &hooks {
            report.webhooks.push(hook.row(&facts));
            for (name, message) in findings::of(hook, &hooks, &facts, now) {
                report.add(name, hook.subject(), message);
            }
        }
        for (hook, message) in timeouts::outlasting(&hooks, &facts) {
            report.add(Name::Timeouts, hook.subject(), message);
        }
        policies::add(&mut report, &facts);
        report.findings.sort_by_key(|finding| finding.name);
        (report.unseen, report.is_of_cluster) = (facts.unseen(), facts.is_live());
        Ok(report)
    }

    fn add(&mut self, name: Name, subject: Subject, message: String) {
        self.findings.push(Finding {
            name,
            subject,
            message,
        });
    }
}

impl<'a> Hook<'a> {
    fn new(configuration: &'a Configuration, written: Webhook) -> Self {
        let mut dead = Vec::new();
        let matcher = written.matcher(&mut dead);
        Self {
            configuration,
            written,
            matcher,
            dead,
        }
    }

    fn subject(&self) -> Subject {
        Subject {
            kind: self.configuration.kind().into(),
            configuration: self.configuration.name().into(),
            webhook: Some(self.written.name.clone()),
        }
    }

    fn fails_closed(&self) -> bool {
        self.written.failure_policy() == FailurePolicy::Fail
    }

    /// Its namespace and its name.
    fn service(&self) -> Option<(String, String)> {
        let service = self.written.client_config.service.as_ref()?;
        Some((service.namespace.clone(), service.name.clone()))
    }

    /// While a CA is being replaced, the bundle has the old one too.
    fn ca_expires(&self) -> Option<Timestamp> {
        let ends = self.written.client_config.cas().filter_map(|der| {
            let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
            let end = Timestamp::from_second(certificate.validity().not_after.timestamp());
            Some(end.unwrap_or(Timestamp::MAX))
        });
        ends.max()
    }

    fn row(&self, facts: &Facts) -> Row {
        Row {
            subject: self.subject(),
            matcher: self.matcher.clone(),
            failure_policy: self.written.failure_policy(),
            timeout_seconds: Some(self.written.timeout_seconds()),
            managed_by: managers::of(&self.configuration.metadata),
            is_parked: self.written.parking().is_some(),
            ready_endpoints: facts.server(self).and_then(|server| server.ready),
            ca_expires: self.ca_expires(),
            calls: facts.calls(self),
        }
    }
}

impl Row {
    /// The resources, as kubectl names them.
    pub(crate) fn takes(&self) -> Vec<String> {
        let named = |rule: &Rule| {
            let groups = rule.api_groups.iter().map(|one| one.trim_matches('*'));
            let all = groups
                .flat_map(|group| (rule.resources.iter()).map(move |name| qualified(name, group)));
            Vec::from_iter(all)
        };
        let mut seen = std::collections::HashSet::new();
        let all = self.matcher.rules.iter().flat_map(named);
        all.filter(|name| seen.insert(name.clone())).collect()
    }
}

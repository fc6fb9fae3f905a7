//! A webhook as Kubernetes writes it.

use admission_gateway_backends::tls;
use admission_gateway_config::{
    self as config, Connection, FailurePolicy, LabelSelector, Match, MatchCondition, MatchPolicy,
    Operation, ReinvocationPolicy, Scope,
};
use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use url::Url;

use super::parking::Parking;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Webhook {
    pub(crate) name: String,
    pub(crate) client_config: ClientConfig,
    pub(crate) rules: Option<Vec<Rule>>,
    pub(crate) failure_policy: Option<FailurePolicy>,
    pub(crate) match_policy: Option<MatchPolicy>,
    pub(crate) namespace_selector: Option<LabelSelector>,
    pub(crate) object_selector: Option<LabelSelector>,
    pub(crate) match_conditions: Option<Vec<MatchCondition>>,
    pub(crate) side_effects: Option<SideEffects>,
    pub(crate) timeout_seconds: Option<u32>,
    pub(crate) admission_review_versions: Option<Vec<String>>,
    pub(crate) reinvocation_policy: Option<ReinvocationPolicy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ClientConfig {
    pub(crate) url: Option<String>,
    pub(crate) service: Option<Service>,
    pub(crate) ca_bundle: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Service {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) path: Option<String>,
    pub(crate) port: Option<u16>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Rule {
    /// Go reads a null as the empty text, which here is the core group.
    pub(crate) api_groups: Option<Vec<Option<String>>>,
    pub(crate) api_versions: Option<Vec<String>>,
    pub(crate) operations: Option<Vec<Operation>>,
    pub(crate) resources: Option<Vec<String>>,
    pub(crate) scope: Option<Scope>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) enum SideEffects {
    None,
    NoneOnDryRun,
    Some,
    Unknown,
}

impl Webhook {
    /// Fills in the defaults of the old API where they differ.
    pub(crate) fn default_as_v1beta1(&mut self) {
        self.failure_policy.get_or_insert(FailurePolicy::Ignore);
        self.match_policy.get_or_insert(MatchPolicy::Exact);
        self.timeout_seconds.get_or_insert(30);
    }

    pub(crate) fn failure_policy(&self) -> FailurePolicy {
        self.failure_policy.unwrap_or(FailurePolicy::Fail)
    }

    pub(crate) fn timeout_seconds(&self) -> u32 {
        self.timeout_seconds.unwrap_or(10)
    }

    pub(crate) fn is_gateways(&self) -> bool {
        self.name.ends_with(".admission-gateway.internal")
    }

    pub(crate) fn parking(&self) -> Option<Parking> {
        self.match_conditions.iter().flatten().find_map(Parking::of)
    }

    /// What it takes when it is not parked. `notes` hears of each part of a rule that can match nothing.
    pub(crate) fn matcher(&self, notes: &mut Vec<String>) -> Match {
        let rules = self.rules.iter().flatten().cloned().enumerate();
        let rules = rules.filter_map(|(index, rule)| {
            let groups = rule.api_groups.into_iter().flatten();
            let rule = config::Rule {
                api_groups: groups.map(Option::unwrap_or_default).collect(),
                api_versions: rule.api_versions.unwrap_or_default(),
                operations: rule.operations.unwrap_or_default(),
                resources: rule.resources.unwrap_or_default(),
                resource_names: Vec::new(),
                scope: rule.scope.unwrap_or_default(),
            };
            rule.pruned(|what| notes.push(format!("rules[{index}] {what}")))
        });
        let conditions = self.match_conditions.iter().flatten();
        Match {
            rules: rules.collect(),
            exclude_rules: Vec::new(),
            namespace_selector: self.namespace_selector.clone().unwrap_or_default(),
            object_selector: self.object_selector.clone().unwrap_or_default(),
            match_conditions: conditions
                .filter(|one| Parking::of(one).is_none())
                .cloned()
                .collect(),
            match_policy: self.match_policy.unwrap_or(MatchPolicy::Equivalent),
        }
    }
}

impl ClientConfig {
    /// What the `caBundle` holds.
    pub(crate) fn pem(&self) -> String {
        let connection = Connection {
            ca_bundle: self.ca_bundle.clone(),
            ..Connection::default()
        };
        let pem = connection.ca_bundle_pem().and_then(Result::ok);
        String::from_utf8_lossy(&pem.unwrap_or_default()).into()
    }

    /// Its certificates, each with its text. The API server ignores all else in a bundle.
    pub(crate) fn certificates(&self) -> Vec<(CertificateDer<'static>, String)> {
        const END: &str = "-----END CERTIFICATE-----";
        let pem = self.pem();
        let blocks = pem.split_inclusive(END).filter(|text| text.ends_with(END));
        let certificates = blocks.filter_map(|text| {
            let block = format!("{}\n", &text[text.rfind("-----BEGIN ")?..]);
            let certificate = tls::certificates(block.as_bytes()).ok()?.pop()?;
            tls::objection(&certificate)
                .is_ok()
                .then_some((certificate, block))
        });
        certificates.collect()
    }

    pub(crate) fn cas(&self) -> impl Iterator<Item = CertificateDer<'static>> + use<> {
        self.certificates().into_iter().map(|(ca, _)| ca)
    }

    /// An error holds the key at fault. It never repeats the URL, which may hold a password.
    pub(crate) fn url(&self) -> Result<Url, (&'static str, String)> {
        let (mut url, path) = match (&self.url, &self.service) {
            (Some(text), None) => {
                let url =
                    Url::parse(text).map_err(|error| (".url", format!("is not a URL: {error}")))?;
                if url.scheme() != "https" {
                    return Err((".url", "must start with https://".into()));
                }
                let path = url.path().to_owned();
                (url, path)
            }
            (None, Some(service)) => {
                let port = service.port.unwrap_or(443);
                let whole = format!("{}/{}:{port}", service.namespace, service.name);
                let parsed: config::Service = whole.parse().map_err(|why| (".service", why))?;
                let host = format!("{}.{}.svc", parsed.name, parsed.namespace);
                let url = Url::parse(&format!("https://{host}:{}", parsed.port));
                let url = url.map_err(|error| (".service", error.to_string()))?;
                (url, service.path.clone().unwrap_or_default())
            }
            _ => return Err(("", "needs either `url` or `service`".into())),
        };
        // The API server drops a trailing or doubled slash, and servers tell those paths apart.
        let steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
        url.set_path(&steps.join("/"));
        Ok(url)
    }
}

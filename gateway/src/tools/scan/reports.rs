//! Keeps one Report for each object that has findings, tells its owners, and writes only what has changed.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;

use anyhow::{Context, bail};
use futures_util::TryStreamExt;
use http::Method;
use serde::Serialize;
use serde_json::{Value, json};

use super::finding::Finding;
use super::findings::{Findings, Gaps, Unseen};
use super::object::Target;
use super::{Scan, api, events};
use crate::engine::json::text;
use crate::text::shortened;

const API_VERSION: &str = "openreports.io/v1alpha1";
pub(super) const SOURCE: &str = "admission-gateway";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Reports have filled etcd elsewhere. With these limits a usual one takes 2 KiB, and none 250.
const MAX_REPORTS: usize = 5000;
const MAX_RESULTS: usize = 50;
pub(super) const LONGEST_MESSAGE: usize = 1000;
/// So many failed writes in a namespace show that the rest there would fail too.
const MAX_FAILURES: usize = 5;

#[derive(Default, Serialize)]
pub(crate) struct Published {
    pub(crate) written: usize,
    pub(crate) deleted: usize,
    pub(crate) events: usize,
    #[serde(skip)]
    pub(crate) failures: Gaps,
}

/// The results for one object, by backend.
type Results = BTreeMap<String, Value>;

/// `tell` gives an object's GitOps owner a new or changed finding, and says whether there is an owner.
pub(crate) async fn publish(
    scan: &Scan,
    findings: &Findings,
    tell: impl AsyncFn(&Value, &str) -> anyhow::Result<bool>,
) -> Published {
    let mut publisher = Publisher {
        scan,
        unseen: &findings.unseen,
        tell,
        failed_writes: HashMap::new(),
        published: Published::default(),
    };
    let all = in_turns(&findings.all, |((target, _), _)| &target.namespace);
    for ((target, backend), finding) in all.take(MAX_REPORTS) {
        let notice = finding.notice(backend);
        publisher
            .put_event(&reference(target), backend, Some(&notice))
            .await;
    }
    publisher.failed_writes.clear();
    if let Err(error) = publisher.run(findings).await {
        let why = match api::is_not_found(&error) {
            true => format!("install the CRDs of {API_VERSION}"),
            false => format!("{error:#}"),
        };
        (publisher.published.failures).add("can't publish".into(), why);
    }
    publisher.published
}

struct Publisher<'a, Tell> {
    scan: &'a Scan,
    unseen: &'a Unseen,
    tell: Tell,
    /// How many writes have failed in each namespace.
    failed_writes: HashMap<String, usize>,
    published: Published,
}

impl<Tell: AsyncFn(&Value, &str) -> anyhow::Result<bool>> Publisher<'_, Tell> {
    async fn run(&mut self, findings: &Findings) -> anyhow::Result<()> {
        let mut wanted = BTreeMap::new();
        for ((target, backend), finding) in &findings.all {
            // Other producers name their Reports by the bare uid.
            let name = format!("{SOURCE}-{}", target.uid);
            let key = (target.namespace.to_string(), name);
            let (_, found) = wanted.entry(key).or_insert((target, Vec::new()));
            found.push((&**backend, finding));
        }
        let (scan, mut kept) = (self.scan, 0);
        let places = scan.scope.places().map(|place| path("reports", place));
        let whole_cluster = scan.scope.includes_namespace("");
        for place in places.chain(whole_cluster.then(|| path("clusterreports", ""))) {
            let ours = format!("{place}?labelSelector={MANAGED_BY}%3D{SOURCE}");
            let mut reports = pin!(api::items(&scan.client, ours));
            while let Some(report) = reports.try_next().await? {
                let report: Value = serde_json::from_slice(&report).context("a Report")?;
                let [namespace, name] = ["namespace", "name"]
                    .map(|key| report["metadata"][key].as_str().unwrap_or_default().into());
                let key = (namespace, name);
                let (target, found) = wanted.remove(&key).unzip();
                let found = found.unwrap_or_default();
                kept += usize::from(self.settle(&key, &report, target, &found).await?);
            }
        }
        let room = MAX_REPORTS.saturating_sub(kept);
        for (key, (target, found)) in in_turns(&wanted, |((namespace, _), _)| namespace).take(room)
        {
            self.settle(key, &Value::Null, Some(target), found).await?;
        }
        if wanted.len() > room {
            let left = wanted.len() - room;
            bail!("{left} objects got no Report, since there are {MAX_REPORTS} already");
        }
        Ok(())
    }

    /// Brings one Report, which may not exist, up to date. Returns whether it is to exist.
    async fn settle(
        &mut self,
        (namespace, name): &(String, String),
        old: &Value,
        target: Option<&Target>,
        found: &[(&str, &Finding)],
    ) -> anyhow::Result<bool> {
        let scope = &self.scan.scope;
        let is_unread = |backend: &String| {
            old["scope"]["kind"] == "Secret"
                && !scope.reads_secrets
                && self
                    .scan
                    .snapshot
                    .config
                    .backends
                    .iter()
                    .any(|one| one.name == *backend)
        };
        let before = old["results"].as_array().into_iter().flatten();
        let before: Results = before
            .filter_map(|result| Some((result["policy"].as_str()?.into(), result.clone())))
            .collect();
        // What this scan has not seen again may still be true.
        let mut results = before.clone();
        results.retain(|b, _| {
            self.unseen.covers(namespace, b) || is_unread(b) || !scope.includes_backend(b)
        });
        let mut news = Vec::new();
        for &(backend, finding) in found.iter().take(MAX_RESULTS) {
            let mut result = result(name, backend, finding);
            let known = before.get(backend).filter(|known| {
                (["result", "message", "properties"].iter()).all(|key| known[key] == result[key])
            });
            result["timestamp"] = json!({"seconds": self.scan.now.as_second(), "nanos": 0});
            news.extend(known.is_none().then(|| finding.notice(backend)));
            results.insert(backend.into(), known.cloned().unwrap_or(result));
        }
        if results == before {
            return Ok(true);
        }

        if self.failed_writes.get(namespace) >= Some(&MAX_FAILURES) {
            return Ok(!old.is_null());
        }

        for backend in before
            .keys()
            .filter(|backend| !results.contains_key(*backend))
        {
            self.put_event(&old["scope"], backend, None).await;
        }
        let remains = !results.is_empty();
        let (kind, resource) = match &**namespace {
            "" => ("ClusterReport", "clusterreports"),
            _ => ("Report", "reports"),
        };
        let client = &self.scan.client;
        let at = format!("{}/{name}", path(resource, namespace));
        let written = if remains {
            let about = target.map_or_else(|| old["scope"].clone(), reference);
            let at = format!("{at}?fieldManager={SOURCE}&force=true");
            let report = report(kind, name, about, results);
            api::send(client, Method::PATCH, &at, Some(&report)).await
        } else {
            api::send(client, Method::DELETE, &at, None).await
        };
        match written {
            Ok(_) if remains => self.published.written += 1,
            Ok(_) => self.published.deleted += 1,
            // The Report or its namespace has gone meanwhile.
            Err(error) if api::is_not_found(&error) => return Ok(false),
            Err(error) => {
                (self.published.failures).add("can't write a Report".into(), format!("{error:#}"));
                *self.failed_writes.entry(namespace.clone()).or_default() += 1;
                return Ok(!old.is_null());
            }
        }
        if let Some(target) = target.filter(|_| !news.is_empty())
            && let Err(error) = self.tell_owner(target, &news).await
        {
            let why = format!("{target}: {error:#}");
            (self.published.failures).add("can't write an Event".into(), why);
        }
        Ok(remains)
    }

    async fn put_event(&mut self, about: &Value, backend: &str, notice: Option<&str>) {
        let failures = self
            .failed_writes
            .entry(text(&about["namespace"]).into())
            .or_default();
        if *failures >= MAX_FAILURES {
            return;
        }
        match events::put(&self.scan.client, about, backend, notice).await {
            Ok(wrote) => self.published.events += usize::from(wrote),
            Err(error) => {
                *failures += usize::from(notice.is_some());
                (self.published.failures).add("can't write an Event".into(), format!("{error:#}"));
            }
        }
    }

    async fn tell_owner(&mut self, target: &Target, news: &[String]) -> anyhow::Result<()> {
        let at = api::member(&target.kind.path(&target.namespace), &target.name);
        let object = match api::get(&self.scan.client, &at).await {
            Err(error) if api::is_not_found(&error) => return Ok(()),
            object => object?,
        };
        for notice in news {
            self.published.events += usize::from((self.tell)(&object, notice).await?);
        }
        Ok(())
    }
}

/// Namespaces take turns, so that one with many findings does not take all the room.
fn in_turns<'a, T>(
    all: impl IntoIterator<Item = T>,
    namespace: impl Fn(&T) -> &'a str,
) -> impl Iterator<Item = T> {
    let mut counts = HashMap::new();
    let numbered = all.into_iter().map(|one| {
        let turn = counts
            .entry(namespace(&one))
            .and_modify(|n| *n += 1)
            .or_insert(0);
        (*turn, one)
    });
    let mut turns = Vec::from_iter(numbered);
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, one)| one)
}

fn path(resource: &str, namespace: &str) -> String {
    match namespace {
        "" => format!("/apis/{API_VERSION}/{resource}"),
        _ => format!("/apis/{API_VERSION}/namespaces/{namespace}/{resource}"),
    }
}

fn reference(target: &Target) -> Value {
    let (kind, name, uid) = (&target.kind, &target.name, &target.uid);
    let mut reference =
        json!({"apiVersion": kind.api_version(), "kind": kind.name, "name": name, "uid": uid});
    if !target.namespace.is_empty() {
        reference["namespace"] = json!(target.namespace);
    }
    reference
}

fn result(report: &str, backend: &str, finding: &Finding) -> Value {
    // With an id, Policy Reporter does not notify again whenever the message changes.
    let id = blake3::hash(format!("{report} {backend}").as_bytes()).to_hex();
    let mut properties = json!({"resultID": id[..16], "action": finding.action()});
    for (key, value) in [
        ("exceptions", json!(finding.exception)),
        ("until", json!(finding.until)),
        ("owner", json!(finding.owner)),
        ("tolerated", json!(finding.is_tolerated().then_some("true"))),
    ] {
        if !value.is_null() {
            properties[key] = value;
        }
    }
    json!({
        "policy": backend,
        "source": SOURCE,
        "result": if finding.exception.is_some() { "skip" } else { "fail" },
        "message": shortened(&finding.message, LONGEST_MESSAGE),
        "properties": properties,
    })
}

fn report(kind: &str, name: &str, about: Value, results: Results) -> Value {
    let results: Vec<_> = results.into_values().collect();
    let count = |wanted| results.iter().filter(|one| one["result"] == wanted).count();
    let owner = ["apiVersion", "kind", "name", "uid"].map(|key| (key, &about[key]));
    json!({
        "apiVersion": API_VERSION,
        "kind": kind,
        "metadata": {
            "name": name,
            "labels": {MANAGED_BY: SOURCE},
            "ownerReferences": [BTreeMap::from(owner)],
        },
        "source": SOURCE,
        "scope": about,
        "summary": {"pass": 0, "fail": count("fail"), "warn": 0, "error": 0, "skip": count("skip")},
        "results": results,
    })
}

//! `scan` of a large cluster, beside kubectl's list of the same Pods.

use std::time::{Duration, Instant};

use admission_gateway_tests::{Cluster, Process, Program, cli, fixture, merged};
use memchr::memmem;
use serde_json::{Value, json};

use crate::Bench;
use crate::backend::{self, FORBIDDEN};
use crate::contender::{config, http};
use crate::figures::{Series, mebibytes, rounded};
use crate::report::Report;

const PODS_EACH: usize = 10;
/// One Deployment in so many breaks the policy.
const VIOLATORS: usize = 10;
/// kubectl holds every Pod at once, in some gibibytes at this size.
const MOST_FOR_KUBECTL: usize = 15_000;

pub async fn beside_kubectl(bench: &Bench, report: &mut Report) {
    // The watch cache would hold gibibytes of Pods, and not every release serves pages from it.
    let cluster = Cluster::own().flag("--watch-cache=false").start().await;
    cluster.create_namespace("shop").await;
    let models = [
        Model::create(&cluster, "good", "registry.example.com").await,
        Model::create(&cluster, "bad", FORBIDDEN).await,
    ];
    let config = config([http(&bench.backends, "check")]).to_string();
    let columns = [
        "Pods",
        "Scan, s",
        "µs a Pod",
        "Scan, MiB",
        "kubectl, s",
        "kubectl, MiB",
    ];
    report.table("Scan", &columns);
    let mut deployments = models.len();
    for pods in bench.pods.iter().map(|&pods| pods as usize) {
        let copy = |number: &usize| models[usize::from(number % VIOLATORS == 1)].copy(*number);
        for batch in Vec::from_iter(deployments..pods / PODS_EACH).chunks(10) {
            cluster
                .store(&Vec::from_iter(batch.iter().flat_map(copy)))
                .await;
        }
        deployments = pods / PODS_EACH;
        let (mut scans, mut lists) = (Runs::default(), Runs::default());
        let is_compared = pods <= MOST_FOR_KUBECTL;
        for _ in 0..bench.rounds.min(if is_compared { 3 } else { 1 }) {
            let calls = backend::calls();
            let scan = cli(["scan", "-c", "-", "-o", "json"]).stdin(&config);
            let scan = scans
                .add(scan.env("KUBECONFIG", cluster.kubeconfig()), 1)
                .await;
            let result: Value = serde_json::from_str(&scan.stdout()).unwrap();
            assert_eq!(result["summary"]["uncovered"], deployments / VIOLATORS);
            assert_eq!(backend::calls() - calls, pods as u64);
            if is_compared {
                lists
                    .add(cluster.kubectl(["get", "pods", "-A", "-o", "json"]), 0)
                    .await;
            }
        }
        let each = rounded(scans.seconds.median() * 1e6 / pods as f64);
        let [list_time, list_memory] = match is_compared {
            true => [lists.seconds.to_string(), mebibytes(lists.peak)],
            false => Default::default(),
        };
        report.row(&[
            &pods,
            &scans.seconds,
            &each,
            &mebibytes(scans.peak),
            &list_time,
            &list_memory,
        ]);
    }
}

#[derive(Default)]
struct Runs {
    seconds: Series,
    peak: u64,
}

impl Runs {
    async fn add(&mut self, program: Program, expected_status: i32) -> Process {
        let (start, mut process) = (Instant::now(), program.spawn());
        let status = loop {
            self.peak = self.peak.max(peak_memory(&process).unwrap_or(0));
            match process.exited() {
                Some(status) => break status,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        };
        self.seconds.0.push(start.elapsed().as_secs_f64());
        assert_eq!(status, expected_status, "{}", process.stderr());
        process
    }
}

/// A process that has just ended shows none.
fn peak_memory(process: &Process) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).ok()?;
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? * 1024)
}

/// A Deployment, its ReplicaSet and their Pods as etcd holds them. Copying those bytes fills a
/// cluster many times faster than the API server does.
struct Model {
    name: String,
    uids: Vec<String>,
    entries: Vec<(String, Vec<u8>)>,
}

impl Model {
    async fn create(cluster: &Cluster, prefix: &str, registry: &str) -> Self {
        let name = format!("{prefix}-000000");
        let mut spec = fixture("pod-create")["request"]["object"]["spec"].take();
        spec["containers"][0]["image"] = format!("{registry}/shop/web:1.4.2").into();
        let labels = json!({"app": name, "pod-template-hash": "7d459fcdd4"});
        let pod = json!({"metadata": {"labels": labels}, "spec": spec});
        let workload = json!({"spec": {"replicas": PODS_EACH, "selector": {"matchLabels": labels}, "template": pod}});
        let owners = [
            ("Deployment", name.clone()),
            ("ReplicaSet", format!("{name}-7d459fcdd4")),
        ];
        let pods = (0..PODS_EACH).map(|number| ("Pod", format!("{name}-7d459fcdd4-{number:05}")));
        let (mut uids, mut entries, mut owner) = (Vec::new(), Vec::new(), Value::Null);
        for (kind, name) in owners.into_iter().chain(pods) {
            let (root, object) = if kind == "Pod" {
                ("api/v1", &pod)
            } else {
                ("apis/apps/v1", &workload)
            };
            let resource = kind.to_lowercase() + "s";
            let object = merged(
                object.clone(),
                json!({"metadata": {"name": name, "ownerReferences": owner}}),
            );
            let path = format!("/{root}/namespaces/shop/{resource}");
            let uid = cluster.api().post(&path, &object).await.success()["metadata"]["uid"].take();
            if kind != "Pod" {
                owner = json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}]);
            }
            uids.push(uid.as_str().unwrap().to_owned());
            let key = format!("/registry/{resource}/shop/{name}");
            entries.push((key.clone(), cluster.stored(&key).await));
        }
        Self {
            name,
            uids,
            entries,
        }
    }

    /// Names and uids keep their lengths, so the protobuf around them stays valid.
    fn copy(&self, number: usize) -> Vec<(String, Vec<u8>)> {
        let renumbered = |text: &String| format!("{}{number:06}", &text[..text.len() - 6]);
        let texts = self.uids.iter().chain([&self.name]);
        let changes: Vec<_> = texts
            .map(|text| (memmem::Finder::new(text), renumbered(text)))
            .collect();
        let copy = |(key, stored): &(String, Vec<u8>)| {
            let mut bytes = stored.clone();
            for (old, new) in &changes {
                for at in old.find_iter(stored) {
                    bytes[at..at + new.len()].copy_from_slice(new.as_bytes());
                }
            }
            (key.replace(&self.name, &renumbered(&self.name)), bytes)
        };
        self.entries.iter().map(copy).collect()
    }
}

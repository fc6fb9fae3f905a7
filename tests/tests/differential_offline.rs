//! What backends get from `review`, beside what the API server sends its webhooks for the same manifests.
//! It holds for the one version whose types the gateway knows, so it is not among those that run on an older one.

mod generate;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use admission_gateway_tests::{
    Backend, Ca, Call, Cluster, Reply, Workdir, eventually, merged, read, route_all,
    showing_secrets,
};
use fastrand::Rng;
use futures_util::{StreamExt, stream};
use regex::Regex;
use serde_json::{Value, json};

use self::generate::{Generator, Noise};

/// What only a cluster can choose. A stand-in has its place, except for the last.
#[rustfmt::skip]
const CHOSEN: [&str; 9] = [
    "uid", "creationTimestamp", "lastTransitionTime", "controller-uid", "clusterIP", "clusterIPs",
    "nodePort", "healthCheckNodePort", "managedFields",
];

struct Comparison {
    /// A mutating webhook and a validating one, which `review` calls too.
    recorders: [Backend; 2],
    workdir: Workdir,
    cluster: Cluster,
}

/// By phase, kind, namespace and name.
type Objects = HashMap<(usize, [String; 3]), Value>;

impl Comparison {
    async fn start() -> Self {
        let (cluster, ca) = (Cluster::with_controllers().await, Ca::generate());
        let recorder = async || {
            Backend::builder()
                .tls(&ca)
                .start(|_: &Call| Reply::allow())
                .await
        };
        let recorders = [recorder().await, recorder().await];
        cluster.send_dry_runs(&recorders[0], "Mutating").await;
        cluster.send_dry_runs(&recorders[1], "Validating").await;
        let backends = [
            recorders[0].config_with("first", json!({"mutating": true})),
            recorders[1].config("last"),
        ];
        let config = json!({"backends": backends, "routes": [route_all(&["first", "last"])]});
        let workdir = Workdir::new(showing_secrets(config));
        Self {
            recorders,
            workdir,
            cluster,
        }
    }

    async fn define(&self, generator: &Generator) {
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        for query in ["?dryRun=All", ""] {
            let path = format!("{definitions}{query}");
            self.cluster
                .api()
                .post(&path, &generator.definition)
                .await
                .success();
        }
        let widgets = "/apis/example.com/v1/widgets";
        eventually("the definition", async || {
            self.cluster.api().get(widgets).await.status == 200
        })
        .await;
    }

    fn recorded(&self) -> Objects {
        let phases = self.recorders.iter().map(Backend::take_calls).enumerate();
        let calls =
            phases.flat_map(|(phase, calls)| calls.into_iter().map(move |call| (phase, call)));
        let token = Regex::new("kube-api-access-[a-z0-9]{5}").unwrap();
        let named = calls.map(|(phase, call)| {
            let request = call.request();
            let name = [&request["kind"]["kind"], &request["namespace"], &request["name"]].map(Value::to_string);
            let sent = json!({"operation": request["operation"], "object": request["object"], "oldObject": request["oldObject"]});
            ((phase, name), token.replace_all(&sent.to_string(), "kube-api-access-xxxxx").parse().unwrap())
        });
        named.collect()
    }

    /// Compares the dry runs so far with a review. Returns how many of each kind reached each phase.
    async fn with_review(
        &self,
        flags: &str,
        manifests: &[Value],
    ) -> BTreeMap<(String, usize), usize> {
        let all_expected = self.recorded();
        let review = self
            .workdir
            .command(&format!("review{flags}"))
            .env("KUBECONFIG", self.cluster.kubeconfig());
        review
            .stdin(json!(manifests).to_string())
            .run()
            .await
            .success();
        let (found, mut counts, mut surprises) =
            (self.recorded(), BTreeMap::new(), BTreeSet::new());
        for (key @ (phase, [kind, _, name]), expected) in &all_expected {
            // An update that is invalid says nothing of applying.
            if expected["operation"] == "UPDATE" && !all_expected.contains_key(&(1, key.1.clone()))
            {
                continue;
            }
            *counts.entry((kind.replace('"', ""), *phase)).or_default() += 1;
            for change in json_patch::diff(&found[key], expected).0 {
                let place = change.path().as_str();
                let (ours, theirs) = (found[key].pointer(place), expected.pointer(place));
                let field = place
                    .trim_end_matches("/0")
                    .rsplit(['/', '1'])
                    .next()
                    .unwrap();
                let has_stand_in = (ours.is_some() && theirs.is_some()) || field == "managedFields";
                if !(CHOSEN.contains(&field) && has_stand_in || place.contains("/managedFields/")) {
                    surprises.insert(format!(
                        "{kind} {name} {phase} {place}: {} for {}",
                        json!(ours),
                        json!(theirs)
                    ));
                }
            }
        }
        assert!(
            surprises.is_empty(),
            "{}",
            Vec::from_iter(surprises).join("\n")
        );
        counts
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn a_new_object_is_sent_as_the_api_server_sends_it() {
    let (comparison, generator) = (Comparison::start().await, Generator::new());
    comparison.define(&generator).await;
    let (random, mut all) = (&mut Rng::with_seed(crate::differential::seed()), Vec::new());
    for model in &generator.models {
        for noise in [
            [Noise::None; 20],
            [Noise::Blanks; 20],
            [Noise::Anything; 20],
        ]
        .concat()
        {
            all.push((
                model.collection(),
                generator.manifest(model, all.len(), noise, random),
            ));
        }
    }
    let api = comparison.cluster.api();
    let creations = stream::iter(&all).for_each_concurrent(4, async |(collection, manifest)| {
        api.post(&format!("{collection}?dryRun=All"), manifest)
            .await;
    });
    creations.await;
    let manifests = all.into_iter().map(|(_, manifest)| manifest);
    let manifests = Vec::from_iter(manifests.chain([generator.definition.clone()]));
    let counts = comparison.with_review("", &manifests).await;
    // Noise makes many invalid, and those reach no validator.
    for model in &generator.models {
        let count = |phase| {
            counts
                .get(&(model.kind().into(), phase))
                .copied()
                .unwrap_or(0)
        };
        assert!(
            count(0) >= 45 && count(1) >= 15,
            "{}: {counts:?}",
            model.kind()
        );
    }
    let page = read("docs/reference/differences.md#without-a-cluster");
    for field in CHOSEN {
        assert!(page.contains(&format!("`{field}`")), "{field}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn with_a_cluster_a_stored_object_is_updated_as_applying_updates_it() {
    let (comparison, generator) = (Comparison::start().await, Generator::new());
    comparison.define(&generator).await;
    comparison.recorded();
    // Controllers would write to the objects between the two readings.
    let comparison = Comparison {
        cluster: comparison.cluster.without_controllers(),
        ..comparison
    };
    let (random, api) = (
        &mut Rng::with_seed(crate::differential::seed()),
        comparison.cluster.api(),
    );
    let mut manifests = Vec::new();
    for model in &generator.models {
        for round in 0..6 {
            let mut new = || generator.manifest(model, manifests.len(), Noise::None, random);
            let first = merged(
                new(),
                json!({"metadata": {"labels": {"dropped": "x", "kept": "x"}}}),
            );
            // Much of a spec can't change, so half of the updates leave it alone.
            let second = if round % 2 == 0 { new() } else { first.clone() };
            let second = merged(
                second,
                json!({"metadata": {"labels": {"dropped": null, "kept": "y"}}}),
            );
            let path = format!(
                "{}/{}",
                model.collection(),
                first["metadata"]["name"].as_str().unwrap()
            );
            if api
                .apply(&format!("{path}?fieldManager=git"), &first)
                .await
                .status
                == 201
            {
                let others =
                    json!({"metadata": {"labels": {"other": "x"}, "annotations": {"other": "x"}}});
                api.patch(&path, &others).await.success();
            }
            api.apply(&format!("{path}?fieldManager=git&dryRun=All"), &second)
                .await;
            manifests.push(second);
        }
    }
    let writes = async || {
        comparison.cluster.requests(&["verb=\"APPLY\""]).await
            + comparison
                .cluster
                .requests(&["verb=\"POST\"", "dry_run=\"All\""])
                .await
    };
    let before = writes().await;
    let counts = comparison.with_review(" --cluster", &manifests).await;
    assert_eq!(writes().await, before);
    for model in &generator.models {
        assert!(
            counts.get(&(model.kind().into(), 1)) >= Some(&2),
            "{}: {counts:?}",
            model.kind()
        );
    }
}

//! Two replicas go through random changes of configuration, each reloading when it likes.

use admission_gateway_backends::Review;
use admission_gateway_config::{Include, IncludedFile};
use fastrand::Rng;
use serde_json::{Value, json};

use super::lenient::Lenient;
use super::*;
use crate::cluster::manifest::{Target, manifest};
use crate::engine::dispatch::{Question, decide};
use crate::engine::namespaces::NamespaceSource;
use crate::engine::plan::Selection;
use crate::engine::snapshot::Included;
use crate::record::Phase;

const NAMESPACES: [&str; 2] = ["x", "y"];
const RESOURCES: [&str; 2] = ["pods", "services"];
const NAMES: [&str; 2] = ["first", "second"];
const TEAMS: [&str; 3] = ["a", "b", "c"];

/// A backend that denies one name, and its route.
struct Policy {
    /// A position in `teams`, or the admin.
    owner: Option<usize>,
    denies: &'static str,
    resource: &'static str,
    action: &'static str,
    failure_policy: &'static str,
    is_excused: bool,
}

struct Team {
    name: String,
    namespace: &'static str,
    is_included: bool,
    is_broken: bool,
}

struct Files {
    policies: Vec<Policy>,
    teams: Vec<Team>,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

impl Files {
    fn new(random: &mut Rng) -> Self {
        let team = |name: &str| Team {
            name: name.into(),
            namespace: "x",
            is_included: true,
            is_broken: false,
        };
        let policy = |_| Policy {
            owner: None,
            denies: NAMES[0],
            resource: RESOURCES[0],
            action: "Deny",
            failure_policy: "Fail",
            is_excused: false,
        };
        let mut files = Self {
            policies: (0..4).map(policy).collect(),
            teams: TEAMS.map(team).into(),
        };
        (0..20).for_each(|_| files.change(random));
        files
    }

    fn change(&mut self, random: &mut Rng) {
        let policy = &mut self.policies[random.usize(..4)];
        let (number, team) = (random.usize(..TEAMS.len()), &mut self.teams);
        match random.u8(..12) {
            0 => team[number].name = format!("{}{}", TEAMS[number], random.u8(..3)),
            1 => team[number].namespace = pick(random, &NAMESPACES),
            2 => team[number].is_included = random.u8(..4) > 0,
            3 => team[number].is_broken = random.u8(..3) == 0,
            4..=6 => policy.owner = (random.u8(..3) > 0).then_some(number),
            7 => policy.denies = pick(random, &NAMES),
            8 => policy.resource = pick(random, &RESOURCES),
            9 => policy.action = pick(random, &["Deny", "Deny", "Warn", "Audit"]),
            10 => policy.failure_policy = pick(random, &["Fail", "Ignore"]),
            _ => policy.is_excused = random.u8(..3) == 0,
        }
    }

    fn of(&self, owner: Option<usize>) -> Value {
        let own = (self.policies.iter().zip(0..)).filter(|(policy, _)| policy.owner == owner);
        let (backends, routes): (Vec<_>, Vec<_>) = own
            .map(|(policy, number): (_, u8)| {
                let (name, expression) = (format!("p{number}"), format!("request.name != '{}'", policy.denies));
                let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [policy.resource]});
                (
                    json!({"name": name, "failurePolicy": policy.failure_policy, "cel": {"validations": [{"expression": expression}]}}),
                    json!({"name": name, "backends": [name], "action": policy.action, "match": {"rules": [rule]}}),
                )
            })
            .unzip();
        json!({"backends": backends, "routes": routes})
    }

    fn load(&self, previous: Option<&Snapshot>) -> Arc<Snapshot> {
        let mut main = self.of(None);
        let teams = self
            .teams
            .iter()
            .zip(0..)
            .filter(|(team, _)| team.is_included);
        main["include"] = teams
            .map(|(team, number): (_, u8)| json!({"name": team.name, "files": format!("{number}/*.yaml"), "namespaces": [team.namespace]}))
            .collect();
        let excused = self
            .policies
            .iter()
            .zip(0..)
            .filter(|(one, _)| one.is_excused && one.owner.is_none());
        main["exceptions"] = excused
            .map(|(_, n): (_, u8)| json!({"name": format!("e{n}"), "backends": [format!("p{n}")], "namespaces": ["x"], "reason": "r"}))
            .collect();
        main["registration"] = json!({"manage": true, "url": "https://gateway.test"});
        let read = |include: &Include| {
            let number: usize = include.files[..1].parse().unwrap();
            let text = match self.teams[number].is_broken {
                true => "backends: 7".into(),
                false => self.of(Some(number)).to_string(),
            };
            let file = format!("{number}/policy.yaml");
            Ok(vec![IncludedFile { file, text }])
        };
        let (content, none) = (main.to_string(), Included::new());
        let lenient = Lenient {
            path: Path::new("gateway.yaml"),
            content: content.as_bytes(),
            overrides: &Overrides::default(),
            last_good: previous.map_or(&none, |previous| &previous.included),
        };
        lenient
            .load(read, |checked| connect(checked, previous))
            .unwrap()
            .0
    }
}

fn write(namespace: &str, resource: &str, name: &str) -> Arc<Review> {
    let request = json!({
        "uid": "1", "operation": "CREATE", "namespace": namespace, "name": name, "object": {},
        "kind": {"group": "", "version": "v1", "kind": "Any"},
        "resource": {"group": "", "version": "v1", "resource": resource},
    });
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    Arc::new(Review::parse(body.to_string().into()).unwrap())
}

async fn denies(replica: &Arc<Snapshot>, selection: Selection, write: &Arc<Review>) -> bool {
    let question = Question {
        selection,
        ..Question::offline(write.clone(), NamespaceSource::Unknown)
    };
    decide(replica.clone(), question)
        .await
        .decision
        .answer
        .denial
        .is_some()
}

/// The paths at which the API server asks about the write, under this replica's registration.
fn paths(registered: &Snapshot, write: &Review) -> Vec<String> {
    let target = Target::Url(String::new());
    let object = manifest(
        &registered.config,
        &registered.plan,
        Phase::Validate,
        &target,
        None,
    )
    .unwrap_or_default();
    let lists = |list: &Value, item: &str| list.as_array().unwrap().contains(&item.into());
    let takes = |entry: &&Value| {
        let mut terms = entry["namespaceSelector"]["matchExpressions"]
            .as_array()
            .unwrap()
            .iter();
        let mut rules = entry["rules"].as_array().unwrap().iter();
        terms.all(|term| lists(&term["values"], &write.namespace) == (term["operator"] == "In"))
            && rules.any(|rule| lists(&rule["resources"], &write.resource.resource))
    };
    let entries = object["webhooks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(takes);
    entries
        .map(|entry| entry["clientConfig"]["url"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn no_write_passes_that_both_replicas_configurations_deny() {
    let writes = NAMESPACES.map(|namespace| {
        RESOURCES.map(|resource| NAMES.map(|name| write(namespace, resource, name)))
    });
    let mut denied_by_both = 0;
    for seed in 0..6 {
        let random = &mut Rng::with_seed(seed);
        let mut files = Files::new(random);
        let mut replicas = [files.load(None), files.load(None)];
        for step in 0..25 {
            (0..random.u8(1..5)).for_each(|_| files.change(random));
            let (turn, restarts) = (random.usize(..2), random.u8(..5) == 0);
            replicas[turn] = files.load(Some(&*replicas[turn]).filter(|_| !restarts));
            for write in writes.iter().flatten().flatten() {
                if !denies(&replicas[0], Selection::Loaded, write).await
                    || !denies(&replicas[1], Selection::Loaded, write).await
                {
                    continue;
                }
                denied_by_both += 1;
                // Either may hold the registration, and each entry's call may reach either.
                for registered in &replicas {
                    let mut is_refused = false;
                    for path in paths(registered, write) {
                        let mut by_both = true;
                        for replica in &replicas {
                            by_both &= denies(replica, replica.plan.selection(&path), write).await;
                        }
                        is_refused |= by_both;
                    }
                    assert!(is_refused, "seed {seed}, step {step}: {:?}", write.body());
                }
            }
        }
    }
    assert!(denied_by_both > 100, "{denied_by_both}");
}

//! For each route, the distinct objects that it would have refused under `Deny`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use admission_gateway_config::Action;
use parking_lot::Mutex;
use serde::Serialize;

use super::summary::{DecisionSummary, message, shorten};
use crate::background;
use crate::engine::decision::{BackendId, Call, Decision, Effect, RouteId};
use crate::engine::failures::blocks;
use crate::engine::secrets;
use crate::engine::snapshot::Snapshots;
use crate::observe::totals::RouteToBackend;

const MAX_OF_ONE_ROUTE: usize = 500;
const MAX_OF_ALL_ROUTES: usize = 2000;
const MAX_MESSAGE_BYTES: usize = 300;

#[derive(Default)]
pub(super) struct WouldDeny(Mutex<HashMap<RouteId, Objections>>);

#[derive(Default)]
struct Objections {
    latest: HashMap<Arc<Subject>, Arc<Objection>>,
    is_cut: bool,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Subject {
    namespace: String,
    object: String,
    backend: BackendId,
    /// A failure is kept beside a denial, so that an outage does not overwrite it.
    failed: bool,
}

#[derive(Serialize)]
struct Objection {
    #[serde(flatten)]
    subject: Arc<Subject>,
    /// In microseconds since the epoch.
    arrived: u64,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    template: bool,
}

#[derive(Serialize)]
pub(super) struct Listed {
    objections: Vec<Arc<Objection>>,
    cut: bool,
}

fn would_refuse(call: &Call) -> bool {
    match (call.effect(), &call.result) {
        (Effect::FailedOpen, Err(failure)) => {
            blocks(Action::Deny, call.settings.failure_policy, failure.cause)
        }
        (effect, _) => effect == Effect::WouldDeny,
    }
}

impl WouldDeny {
    pub(super) fn start(mut snapshots: Snapshots) -> Arc<Self> {
        let lists = Arc::<Self>::default();
        let following = lists.clone();
        let mut before = RouteToBackend::all(&snapshots.borrow_and_update().config);
        background::spawn("status page", async move {
            while snapshots.changed().await.is_ok() {
                let now = RouteToBackend::all(&snapshots.borrow_and_update().config);
                following.forget_what_is_settled(&before, &now);
                before = now;
            }
        });
        lists
    }

    pub(super) fn remember(&self, decision: &Decision, summary: &DecisionSummary) {
        for call in decision.calls.iter().filter(|call| would_refuse(call)) {
            let shown = secrets::withhold(call, &decision.review);
            let objection = Arc::new(Objection {
                subject: Arc::new(Subject {
                    namespace: summary.namespace.clone(),
                    object: summary.object(),
                    backend: call.backend.clone(),
                    failed: call.result.is_err(),
                }),
                arrived: summary.arrived,
                message: shorten(message(&shown).unwrap_or_default(), MAX_MESSAGE_BYTES),
                exception: call.waiver.as_ref().map(|waiver| waiver.name().to_owned()),
                template: call.about_template,
            });
            self.add(&call.routes, &objection);
        }
    }

    fn add(&self, routes: &[RouteId], objection: &Arc<Objection>) {
        let mut lists = self.0.lock();
        let mut has_grown = false;
        for route in routes {
            let list = lists.entry(route.clone()).or_default();
            let subject = objection.subject.clone();
            let is_new = list.latest.insert(subject, objection.clone()).is_none();
            if list.latest.len() > MAX_OF_ONE_ROUTE {
                list.drop_one();
            } else {
                has_grown |= is_new;
            }
        }
        if !has_grown {
            return;
        }
        // The longest list makes room, so a noisy route costs a quiet one nothing.
        let total: usize = lists.values().map(|list| list.latest.len()).sum();
        for _ in MAX_OF_ALL_ROUTES..total {
            if let Some(longest) = lists.values_mut().max_by_key(|list| list.latest.len()) {
                longest.drop_one();
            }
        }
    }

    /// Drops what was found for a route or a backend that is gone, or for a route that has gone to `Deny`.
    fn forget_what_is_settled(
        &self,
        before: &BTreeSet<RouteToBackend>,
        now: &BTreeSet<RouteToBackend>,
    ) {
        let open = (now.iter()).filter(|pair| pair.action != Action::Deny || before.contains(pair));
        let mut backends = HashMap::<_, Vec<_>>::new();
        for pair in open {
            backends.entry(&pair.route).or_default().push(&pair.backend);
        }
        self.0.lock().retain(|route, list| {
            let Some(backends) = backends.get(route) else {
                return false;
            };
            (list.latest).retain(|subject, _| backends.contains(&&subject.backend));
            true
        });
    }

    pub(super) fn read(&self) -> BTreeMap<RouteId, Listed> {
        let lists = self.0.lock();
        let listed = lists.iter().map(|(route, list)| {
            let (objections, cut) = (list.latest.values().cloned().collect(), list.is_cut);
            (route.clone(), Listed { objections, cut })
        });
        listed.collect()
    }
}

impl Objections {
    /// What an exception covers goes first, then failures, then the denial that was seen longest ago.
    fn drop_one(&mut self) {
        let all = self.latest.values();
        let least =
            all.min_by_key(|one| (one.exception.is_none(), !one.subject.failed, one.arrived));
        if let Some(subject) = least.map(|one| one.subject.clone()) {
            self.latest.remove(&subject);
            self.is_cut = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noisy_routes_and_outages_are_bounded_and_push_out_no_quiet_denial() {
        let lists = WouldDeny::default();
        let add = |route: &str, number: u64, failed| {
            let subject = Subject {
                namespace: "shop".into(),
                object: format!("Pod/{number}"),
                backend: "policy".into(),
                failed,
            };
            let objection = Objection {
                subject: subject.into(),
                arrived: number,
                message: String::new(),
                exception: None,
                template: false,
            };
            lists.add(&[route.into()], &objection.into());
        };
        add("quiet", 0, false);
        add("quiet", 0, false);
        add("down", 0, false);
        (1..600).for_each(|number| add("down", number, true));
        assert_eq!(lists.read()["down"].objections.len(), MAX_OF_ONE_ROUTE);
        (1..3000).for_each(|number| add(&format!("noisy-{}", number % 6), number, false));

        let read = lists.read();
        let total: usize = read.values().map(|list| list.objections.len()).sum();
        assert_eq!(total, MAX_OF_ALL_ROUTES);
        assert_eq!(read["quiet"].objections.len(), 1);
        assert!(read["down"].objections.iter().any(|one| one.arrived == 0));
        assert!(
            read.iter()
                .all(|(name, list)| list.cut == (&**name != "quiet"))
        );
    }
}

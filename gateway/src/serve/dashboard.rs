//! The status page over all replicas.
//!
//! Replicas are read whether or not a browser is looking, so that what one decided outlasts it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Service;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::listeners::admin;
use crate::cluster::forwarding::Forbidden;
use crate::cluster::replicas::{self, Connection, Replica};
use crate::observe::status::{self, Contact, Reading};

const READ_EVERY: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ENDED: usize = 16;

pub(crate) struct Dashboard {
    client: kube::Client,
    service: Service,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Why the replicas can't be listed.
    problem: Option<String>,
    replicas: BTreeMap<String, Followed>,
    /// The last readings of replicas that have ended or restarted, oldest first.
    ended: VecDeque<(String, Taken)>,
}

#[derive(Default)]
struct Followed {
    ending: bool,
    /// Why the latest try to read it failed.
    problem: Option<String>,
    reading: Option<Taken>,
}

/// With the time at which it was read.
type Taken = (Reading, Instant);

impl Dashboard {
    /// Fails if the gateway can't be found or the user lacks a right. Other trouble shows on the page.
    pub(crate) async fn connect(client: kube::Client, service: Service) -> anyhow::Result<Self> {
        let listed = replicas::list(&client, &service).await?;
        let tries = join_all(listed.iter().map(|replica| replica.connect(&client))).await;
        let mut errors = tries.into_iter().filter_map(Result::err);
        if let Some(refusal) = errors.find(|error| error.is::<Forbidden>()) {
            return Err(refusal);
        }
        let names = listed.into_iter().map(|replica| replica.name);
        let state = State {
            replicas: names.map(|name| (name, Followed::default())).collect(),
            ..State::default()
        };
        Ok(Self {
            client,
            service,
            state: Arc::new(Mutex::new(state)),
        })
    }

    /// Never returns.
    pub(crate) async fn serve(self, listener: TcpListener) {
        let state = self.state.clone();
        let serving = admin::serve_reads(listener, READ_TIMEOUT, move |request, peer| {
            status::page(request, peer, || state.lock().replicas())
        });
        tokio::join!(serving, self.follow_replicas());
    }

    /// Each replica has a task of its own, so that one that hangs holds up no other.
    async fn follow_replicas(&self) {
        let mut tasks = HashMap::new();
        loop {
            let listed = replicas::list(&self.client, &self.service).await;
            self.state.lock().note_listing(&listed);
            if let Ok(listed) = listed {
                tasks.retain(|name, _| listed.iter().any(|replica| replica.name == *name));
                for replica in listed {
                    let (latest, _) = tasks.entry(replica.name.clone()).or_insert_with(|| {
                        let (latest, pod) = watch::channel(replica.clone());
                        let task = follow(self.client.clone(), pod, self.state.clone());
                        (latest, AbortOnDropHandle::new(tokio::spawn(task)))
                    });
                    latest.send_replace(replica);
                }
            }
            sleep(READ_EVERY).await;
        }
    }
}

/// It keeps one connection open, since each new one is a line in the cluster's audit log.
async fn follow(client: kube::Client, pod: watch::Receiver<Replica>, state: Arc<Mutex<State>>) {
    let (mut open, mut last) = (None, None);
    loop {
        let replica = pod.borrow().clone();
        let reading = async {
            let mut connection = match open.take().filter(Connection::is_open) {
                Some(connection) => connection,
                None => replica.connect(&client).await?,
            };
            let reading = connection.read(last.as_ref()).await?;
            (open, last) = (Some(connection), Some(reading.clone()));
            Ok(reading)
        };
        let reading = reading.await;
        state.lock().note_reading(&replica.name, reading);
        sleep(READ_EVERY).await;
    }
}

impl State {
    /// Those that have ended come last. Also why some may be missing.
    fn replicas(&self) -> (Vec<status::Replica>, Option<String>) {
        let replica = |name: &str, contact, taken: Option<&Taken>| status::Replica {
            name: Some(name.into()),
            contact,
            reading: taken.map(|(reading, time)| (reading.clone(), time.elapsed())),
        };
        let listed = self.replicas.iter().map(|(name, one)| {
            let contact = match &one.problem {
                Some(_) if one.ending => Contact::Ended,
                Some(problem) => Contact::Missing(problem.clone()),
                None if one.reading.is_some() => Contact::Answering,
                None => Contact::Connecting,
            };
            replica(name, contact, one.reading.as_ref())
        });
        let ended = self
            .ended
            .iter()
            .rev()
            .map(|(name, last)| replica(name, Contact::Ended, Some(last)));
        let all = Vec::from_iter(listed.chain(ended));
        let problem = self
            .problem
            .as_ref()
            .map(|cause| format!("Replicas may be missing: {cause}"));
        let has_none = all.iter().all(|one| one.contact == Contact::Ended);
        (
            all,
            problem.or(has_none.then(|| "The gateway has no Pods.".into())),
        )
    }

    fn note_listing(&mut self, listed: &anyhow::Result<Vec<Replica>>) {
        self.problem = listed.as_ref().err().map(|error| format!("{error:#}"));
        let Ok(listed) = listed else { return };
        let mut before = std::mem::take(&mut self.replicas);
        for replica in listed {
            let mut followed = before.remove(&replica.name).unwrap_or_default();
            followed.ending = replica.is_ending;
            self.replicas.insert(replica.name.clone(), followed);
        }
        for (name, gone) in before {
            self.keep_ended(&name, gone.reading);
        }
    }

    fn note_reading(&mut self, name: &str, reading: anyhow::Result<Reading>) {
        let Some(followed) = self.replicas.get_mut(name) else {
            return;
        };
        followed.problem = reading.as_ref().err().map(|error| format!("{error:#}"));
        if let Ok(reading) = reading {
            let started = reading.activity.started;
            let before = followed.reading.replace((reading, Instant::now()));
            // A Pod that left the Service and came back must not count twice.
            (self.ended)
                .retain(|(other, (last, _))| other != name || last.activity.started != started);
            self.keep_ended(
                name,
                before.filter(|(before, _)| before.activity.started != started),
            );
        }
    }

    fn keep_ended(&mut self, name: &str, last: Option<Taken>) {
        self.ended.extend(last.map(|last| (name.to_owned(), last)));
        if self.ended.len() > MAX_ENDED {
            self.ended.pop_front();
        }
    }
}

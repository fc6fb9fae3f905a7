//! The status page over all replicas. It passes on what each replica says, and the page adds it up.
//!
//! Replicas are read whether or not a browser is looking, so that what one decided outlasts it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_config::Service;
use anyhow::{Context, ensure};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::listeners::admin;
use crate::cluster::forwarding::Forbidden;
use crate::cluster::replicas::{self, ACTIVITY_PATH, CONFIGURATION_PATH, Connection, Replica};
use crate::observe::status;

const READ_EVERY: Duration = Duration::from_secs(2);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ENDED: usize = 16;

pub(crate) struct Dashboard {
    client: kube::Client,
    service: Service,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Default, Serialize)]
struct State {
    /// Why the replicas can't be listed.
    problem: Option<String>,
    replicas: BTreeMap<String, Followed>,
    /// The last readings of replicas that have ended or restarted, oldest first.
    ended: VecDeque<(String, Reading)>,
}

#[derive(Clone, Default, Serialize)]
struct Followed {
    ending: bool,
    /// Why the latest try to read it failed.
    problem: Option<String>,
    reading: Option<Reading>,
}

#[derive(Clone, Serialize)]
struct Reading {
    activity: Arc<RawValue>,
    configuration: Arc<RawValue>,
    #[serde(rename = "age", serialize_with = "microseconds_ago")]
    taken: Instant,
    #[serde(skip)]
    run: Run,
}

/// What tells one process, on one configuration, from another.
#[derive(Clone, PartialEq, Deserialize)]
struct Run {
    hash: String,
    started: u64,
}

fn microseconds_ago<S: Serializer>(time: &Instant, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(time.elapsed().as_micros() as u64)
}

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
            let data = || status::json(|| state.lock().clone());
            status::page(request, peer, |path| (path == ACTIVITY_PATH).then(data))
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
            let reading = read(&mut connection, last.as_ref()).await?;
            (open, last) = (Some(connection), Some(reading.clone()));
            Ok(reading)
        };
        let reading = reading.await;
        state.lock().note_reading(&replica.name, reading);
        sleep(READ_EVERY).await;
    }
}

async fn read(connection: &mut Connection, last: Option<&Reading>) -> anyhow::Result<Reading> {
    #[derive(Deserialize)]
    struct Configuration {
        hash: String,
    }
    const STRANGE: &str = "its answer is not a gateway's status";
    let activity: Box<RawValue> = connection.get(ACTIVITY_PATH).await?;
    let run: Run = serde_json::from_str(activity.get()).context(STRANGE)?;
    let configuration = match last.filter(|last| last.run == run) {
        Some(last) => last.configuration.clone(),
        None => {
            let new: Box<RawValue> = connection.get(CONFIGURATION_PATH).await?;
            let Configuration { hash } = serde_json::from_str(new.get()).context(STRANGE)?;
            ensure!(hash == run.hash, "it is reloading");
            new.into()
        }
    };
    Ok(Reading {
        activity: activity.into(),
        configuration,
        taken: Instant::now(),
        run,
    })
}

impl State {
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
            let started = reading.run.started;
            let before = followed.reading.replace(reading);
            // A Pod that left the Service and came back must not count twice.
            (self.ended).retain(|(other, last)| other != name || last.run.started != started);
            self.keep_ended(name, before.filter(|before| before.run.started != started));
        }
    }

    fn keep_ended(&mut self, name: &str, last: Option<Reading>) {
        self.ended.extend(last.map(|last| (name.to_owned(), last)));
        if self.ended.len() > MAX_ENDED {
            self.ended.pop_front();
        }
    }
}

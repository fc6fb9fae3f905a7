//! Spreads calls over every address of a backend, call by call.
//!
//! A name is resolved again every few seconds while in use, which follows a headless Service.

use std::io;
use std::mem::replace;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use admission_gateway_config::{Backend, Connection, Fault};
use arc_swap::ArcSwap;
use rustls::pki_types::ServerName;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use url::{Host, Url};

use super::Dialer;
use crate::{Cause, Failure, tls};

const RESOLVE_EVERY: Duration = Duration::from_secs(5);
/// While every address fails, a name is resolved again this soon.
const RESOLVE_AFTER_FAILURE: Duration = Duration::from_millis(200);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
/// After a quiet spell the addresses may be other Pods', so a call first waits for fresh ones.
const TRUSTED_FOR: Duration = Duration::from_secs(15);
const WAIT_FOR_FRESHER: Duration = Duration::from_millis(100);
/// How long an address that failed is passed over, if there is another.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(2);
const MAX_ADDRESSES_PER_NAME: usize = 256;

/// The addresses of one backend, each with a link `L` that keeps its connections.
pub(crate) struct Endpoints<L> {
    /// One for each URL, without addresses.
    origins: Vec<Dialer>,
    link: fn(Dialer) -> Result<L, Failure>,
    current: ArcSwap<Vec<Arc<Endpoint<L>>>>,
    turn: AtomicUsize,
    /// Times are kept as milliseconds from here, so that they fit an atomic.
    epoch: Instant,
    resolved_at: AtomicU64,
    resolution: watch::Sender<Resolution>,
    look_up: Box<dyn Fn(String, u16) -> Lookup + Send + Sync>,
}

type Lookup = Pin<Box<dyn Future<Output = io::Result<Vec<SocketAddr>>> + Send>>;

#[derive(Default)]
struct Resolution {
    running: bool,
    /// Why the last one found nothing for some name.
    failure: Option<Failure>,
}

pub(crate) struct Endpoint<L> {
    pub(crate) link: L,
    origin: usize,
    address: SocketAddr,
    resting_until: AtomicU64,
}

impl<L: Send + Sync + 'static> Endpoints<L> {
    pub(crate) fn new(
        backend: &Backend,
        connection: &Connection,
        protocols: &[&str],
        link: fn(Dialer) -> Result<L, Failure>,
    ) -> Result<Arc<Self>, Fault> {
        let config = Arc::new(tls::client(connection, protocols)?);
        let origin = |text: &str| {
            let url = Url::parse(text).map_err(|error| Fault::new("url", error))?;
            let name = connection.server_name.clone().unwrap_or_else(|| host(&url));
            let name = (url.scheme() == "https").then(|| ServerName::try_from(name));
            let name = name.transpose().map_err(|e| Fault::new("serverName", e))?;
            Ok(Dialer {
                url,
                addresses: Vec::new(),
                tls: name.map(|name| (config.clone(), name)),
                patience: (backend.timeout.0 / 3)
                    .clamp(Duration::from_millis(500), Duration::from_secs(2)),
            })
        };
        Ok(Arc::new(Self {
            origins: connection
                .all_urls()
                .map(origin)
                .collect::<Result<_, _>>()?,
            link,
            current: ArcSwap::default(),
            turn: AtomicUsize::new(0),
            epoch: Instant::now(),
            resolved_at: AtomicU64::new(0),
            resolution: watch::Sender::default(),
            look_up: Box::new(system_look_up),
        }))
    }

    /// The next address in turn that is not resting, or else the one that failed longest ago.
    pub(crate) async fn pick(self: &Arc<Self>) -> Result<Arc<Endpoint<L>>, Failure> {
        let (now, resolved_at) = (self.now(), self.resolved_at.load(Relaxed));
        let age = Duration::from_millis(now.saturating_sub(resolved_at));
        if age < TRUSTED_FOR
            && let Some(endpoint) = self.next_in_turn(now)
        {
            if age > RESOLVE_EVERY {
                self.start_resolving();
            }
            return Ok(endpoint);
        }
        if age > RESOLVE_AFTER_FAILURE || resolved_at == 0 {
            self.start_resolving();
        }
        let failure = Box::pin(self.await_resolution()).await;
        let current = self.current.load();
        let longest_rested = current.iter().min_by_key(|e| e.resting_until.load(Relaxed));
        self.next_in_turn(self.now())
            .or_else(|| longest_rested.cloned())
            .ok_or_else(|| failure.unwrap_or_else(|| Cause::Connection.because("no address")))
    }

    /// Waits out slow DNS only while there is no address to try instead.
    async fn await_resolution(&self) -> Option<Failure> {
        let mut resolution = self.resolution.subscribe();
        let ended = timeout(WAIT_FOR_FRESHER, resolution.wait_for(|r| !r.running));
        ended.await.ok();
        let usable = |r: &Resolution| !r.running || !self.current.load().is_empty();
        resolution.wait_for(usable).await.ok()?.failure.clone()
    }

    /// Lets the address rest if the call's connection failed.
    pub(crate) fn report<T>(&self, endpoint: &Endpoint<L>, outcome: &Result<T, Failure>) {
        let until = match outcome {
            Err(failure) if failure.cause == Cause::Connection => {
                self.now() + REST_AFTER_FAILURE.as_millis() as u64
            }
            _ if endpoint.resting_until.load(Relaxed) == 0 => return,
            // A dying server's last reply must not draw the retries away from a healthy one.
            _ if self.rests_behind_another(endpoint) => return,
            _ => 0,
        };
        endpoint.resting_until.store(until, Relaxed);
    }

    fn rests_behind_another(&self, endpoint: &Endpoint<L>) -> bool {
        let until = endpoint.resting_until.load(Relaxed);
        let is_ahead = |other: &Arc<Endpoint<L>>| other.resting_until.load(Relaxed) < until;
        until > self.now() && self.current.load().iter().any(is_ahead)
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_millis() as u64 + 1
    }

    fn next_in_turn(&self, now: u64) -> Option<Arc<Endpoint<L>>> {
        let current = self.current.load();
        let awake = || {
            current
                .iter()
                .filter(|e| e.resting_until.load(Relaxed) <= now)
        };
        let turn = match awake().count() {
            0 | 1 => 0,
            count => self.turn.fetch_add(1, Relaxed) % count,
        };
        awake().nth(turn).or_else(|| awake().next()).cloned()
    }

    /// In a task of its own, so that a caller that gives up does not cancel it for the others.
    fn start_resolving(self: &Arc<Self>) {
        let is_first = |resolution: &mut Resolution| !replace(&mut resolution.running, true);
        if self.resolution.send_if_modified(is_first) {
            tokio::spawn(self.clone().resolve());
        }
    }

    /// Looks all names up at once, so that a slow one does not hold up the others.
    async fn resolve(self: Arc<Self>) {
        let mut lookups = JoinSet::new();
        for (index, origin) in self.origins.iter().enumerate() {
            let port = origin.url.port_or_known_default().unwrap_or(80);
            let lookup = timeout(RESOLVE_TIMEOUT, (self.look_up)(host(&origin.url), port));
            let silence = |_| Err(io::Error::other("DNS did not answer"));
            lookups.spawn(async move { (index, lookup.await.unwrap_or_else(silence)) });
        }
        let mut failure = None;
        while let Some(Ok((origin, found))) = lookups.join_next().await {
            failure = self.adopt(origin, found).err().or(failure);
            self.resolution.send_modify(|_| ());
        }
        self.resolved_at.store(self.now(), Relaxed);
        self.resolution.send_replace(Resolution {
            running: false,
            failure,
        });
    }

    /// Replaces the addresses of one origin. Those that stay keep their connections.
    fn adopt(&self, origin: usize, found: io::Result<Vec<SocketAddr>>) -> Result<(), Failure> {
        let (found, outcome) = match found {
            Ok(found) => (found, Ok(())),
            Err(error) => {
                let host = host(&self.origins[origin].url);
                let failure = Cause::Connection.because(format!("can't resolve {host}: {error}"));
                // An outage of DNS is no reason to drop addresses that still work. But those of a
                // name that is gone may pass to any Pod, whose verdict must not count.
                if !name_is_gone(&error) {
                    return Err(failure);
                }
                (Vec::new(), Err(failure))
            }
        };
        let before = self.current.load_full();
        let (known, mut after): (Vec<_>, Vec<_>) =
            before.iter().cloned().partition(|e| e.origin == origin);
        for addresses in with_fallbacks(found) {
            let address = addresses[0];
            after.push(match known.iter().find(|e| e.address == address) {
                Some(same) => same.clone(),
                None => Arc::new(Endpoint {
                    link: (self.link)(Dialer {
                        addresses,
                        ..self.origins[origin].clone()
                    })?,
                    origin,
                    address,
                    resting_until: AtomicU64::new(0),
                }),
            });
        }
        after.sort_by_key(|endpoint| endpoint.origin);
        self.current.store(Arc::new(after));
        outcome
    }
}

fn host(url: &Url) -> String {
    match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        _ => url.host_str().unwrap_or_default().to_owned(),
    }
}

fn system_look_up(host: String, port: u16) -> Lookup {
    Box::pin(async move {
        let found = tokio::net::lookup_host((host, port)).await?;
        Ok(found.take(MAX_ADDRESSES_PER_NAME).collect())
    })
}

/// `getaddrinfo`'s code reaches us only as text: these are glibc's, musl's and macOS's.
fn name_is_gone(error: &io::Error) -> bool {
    let text = error.to_string();
    let wordings = [
        "not known",
        "No address associated",
        "does not resolve",
        "no usable address",
    ];
    wordings.iter().any(|words| text.contains(words))
}

/// One list for each address of the preferred IP family, ending in a fallback from the other.
fn with_fallbacks(found: Vec<SocketAddr>) -> Vec<Vec<SocketAddr>> {
    let family = found.first().map(SocketAddr::is_ipv4);
    let (mut preferred, other): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|a| Some(a.is_ipv4()) == family);
    preferred.sort();
    preferred.dedup();
    let mut fallbacks = other.into_iter().cycle();
    let with_fallback = |address| [address].into_iter().chain(fallbacks.next()).collect();
    preferred.into_iter().map(with_fallback).collect()
}

#[cfg(test)]
mod tests;

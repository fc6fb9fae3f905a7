//! Spreads calls over the healthy addresses of a backend, by their load.
//!
//! A name is resolved again every few seconds while in use, which follows a headless Service.

use std::io;
use std::mem::replace;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use admission_gateway_config::{Backend, Connection, Fault};
use arc_swap::ArcSwap;
use dns_lookup::LookupErrorKind;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::Dialer;
use super::health::{EndpointHealth, Rank};
use crate::{AttemptError, CallState, Cause, Failure, FailureClass};

const RESOLVE_EVERY: Duration = Duration::from_secs(5);
/// While every address fails, a name is resolved again this soon.
const RESOLVE_AFTER_FAILURE: Duration = Duration::from_millis(200);
/// The system's resolver repeats a lost query after 5 s. This outlasts two losses.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(12);
/// After a quiet spell the addresses may be other Pods', so a call first waits for fresh ones.
const TRUSTED_FOR: Duration = Duration::from_secs(15);
const WAIT_FOR_FRESHER: Duration = Duration::from_millis(100);
const MAX_ADDRESSES_PER_NAME: usize = 256;

/// The addresses of one backend, each with a link `L` that keeps its connections.
pub(crate) struct Endpoints<L> {
    /// One for each URL, without addresses.
    origins: Vec<Dialer>,
    link: fn(Dialer) -> Result<L, Failure>,
    current: ArcSwap<Vec<Arc<Endpoint<L>>>>,
    turn: AtomicU64,
    thresholds: Thresholds,
    /// Times are kept as milliseconds from here, so that they fit an atomic.
    epoch: Instant,
    resolved_at: AtomicU64,
    resolution: watch::Sender<Resolution>,
    look_up: Box<dyn Fn(String, u16) -> Lookup + Send + Sync>,
}

/// An attempt that is given up after so long counts against its endpoint.
#[derive(Clone, Copy)]
struct Thresholds {
    hung: Duration,
    /// Hedges end attempts long before they count as hung. Without this, an endpoint that answers
    /// nothing would keep its share of the calls, and use up the budget.
    slow: Option<Duration>,
}

type Lookup = Pin<Box<dyn Future<Output = io::Result<Vec<SocketAddr>>> + Send>>;

#[derive(Default)]
struct Resolution {
    running: bool,
    /// Why the last one found nothing for some name.
    failure: Option<Failure>,
}

struct Endpoint<L> {
    link: L,
    origin: usize,
    address: SocketAddr,
    health: Mutex<EndpointHealth>,
}

/// An attempt that counts towards an endpoint's load until it is dropped.
pub(crate) struct InFlight<L> {
    endpoint: Arc<Endpoint<L>>,
    pub(crate) started: Instant,
    /// Absent once the outcome is recorded.
    thresholds: Option<Thresholds>,
}

impl<L> InFlight<L> {
    pub(crate) fn link(&self) -> &L {
        &self.endpoint.link
    }

    pub(crate) fn finish<T>(mut self, outcome: &Result<T, AttemptError>) {
        self.thresholds = None;
        let failure = outcome.as_ref().err().map(|error| error.class);
        self.endpoint.health.lock().record(self.started, failure);
    }
}

impl<L> Drop for InFlight<L> {
    /// An attempt that is given up early says nothing about its endpoint.
    fn drop(&mut self) {
        let mut health = self.endpoint.health.lock();
        health.end();
        let Some(Thresholds { hung, slow }) = self.thresholds else {
            return;
        };
        let elapsed = self.started.elapsed();
        if elapsed >= hung {
            health.record(self.started, Some(FailureClass::TimedOut));
        } else if slow.is_some_and(|slow| elapsed >= slow) {
            health.record_slow(self.started);
        }
    }
}

impl<L: Send + Sync + 'static> Endpoints<L> {
    pub(crate) fn new(
        backend: &Backend,
        connection: &Connection,
        protocols: &[&str],
        link: fn(Dialer) -> Result<L, Failure>,
    ) -> Result<Arc<Self>, Fault> {
        Ok(Arc::new(Self {
            origins: Dialer::for_each_url(backend, connection, protocols)?,
            link,
            current: ArcSwap::default(),
            turn: AtomicU64::new(1),
            thresholds: Thresholds {
                hung: backend.timeout.0 / 4,
                slow: backend.hedge_after.map(|after| after.0),
            },
            epoch: Instant::now(),
            resolved_at: AtomicU64::new(0),
            resolution: watch::Sender::default(),
            look_up: Box::new(system_look_up),
        }))
    }

    pub(crate) fn count(&self) -> usize {
        self.current.load().len()
    }

    /// The least busy endpoint that is not ejected, preferring one that the call has not tried.
    pub(crate) async fn pick(
        self: &Arc<Self>,
        call: &dyn CallState,
    ) -> Result<InFlight<L>, AttemptError> {
        let (resolved_at, now) = (self.resolved_at.load(Relaxed), Instant::now());
        let age = Duration::from_millis(self.milliseconds(now).saturating_sub(resolved_at));
        if age < TRUSTED_FOR
            && let Some((endpoint, Rank { ejections: 0, .. })) = self.best(call, now)
        {
            if age > RESOLVE_EVERY {
                self.start_resolving();
            }
            return Ok(self.begin(endpoint, call, now));
        }
        if age > RESOLVE_AFTER_FAILURE || resolved_at == 0 {
            self.start_resolving();
        }
        let failure = Box::pin(self.await_resolution()).await;
        let no_address = || failure.unwrap_or_else(|| Cause::Connection.because("no address"));
        let now = Instant::now();
        let (endpoint, _) =
            (self.best(call, now)).ok_or_else(|| FailureClass::NotSent.with(no_address()))?;
        Ok(self.begin(endpoint, call, now))
    }

    fn best(&self, call: &dyn CallState, now: Instant) -> Option<(Arc<Endpoint<L>>, Rank)> {
        let (current, tried) = (self.current.load(), call.tried().lock());
        let ranked = current.iter().map(|endpoint| {
            let rank = endpoint.health.lock().rank(now);
            ((tried.contains(&endpoint.address), rank), endpoint)
        });
        let ((_, rank), endpoint) = ranked.min_by(|a, b| a.0.cmp(&b.0))?;
        Some((endpoint.clone(), rank))
    }

    fn begin(
        &self,
        endpoint: Arc<Endpoint<L>>,
        call: &dyn CallState,
        started: Instant,
    ) -> InFlight<L> {
        call.tried().lock().push(endpoint.address);
        endpoint
            .health
            .lock()
            .begin(self.turn.fetch_add(1, Relaxed));
        InFlight {
            endpoint,
            started,
            thresholds: Some(self.thresholds),
        }
    }

    /// Waits out slow DNS only while there is no address to try instead.
    async fn await_resolution(&self) -> Option<Failure> {
        let mut resolution = self.resolution.subscribe();
        let ended = timeout(WAIT_FOR_FRESHER, resolution.wait_for(|r| !r.running));
        ended.await.ok();
        let usable = |r: &Resolution| !r.running || !self.current.load().is_empty();
        resolution.wait_for(usable).await.ok()?.failure.clone()
    }

    fn milliseconds(&self, time: Instant) -> u64 {
        (time - self.epoch).as_millis() as u64 + 1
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
            let (host, port) = origin.first_hop();
            let lookup = timeout(RESOLVE_TIMEOUT, (self.look_up)(host, port));
            let silence = |_| Err(io::Error::other("DNS did not answer"));
            lookups.spawn(async move { (index, lookup.await.unwrap_or_else(silence)) });
        }
        let mut failure = None;
        while let Some(Ok((origin, found))) = lookups.join_next().await {
            failure = self.adopt(origin, found).err().or(failure);
            self.resolution.send_modify(|_| ());
        }
        self.resolved_at
            .store(self.milliseconds(Instant::now()), Relaxed);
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
                let (host, _) = self.origins[origin].first_hop();
                let failure = Cause::Connection.because(format!("can't resolve {host}: {error}"));
                // An outage of DNS is no reason to drop addresses that still work. But those of a
                // name that is gone may pass to any Pod, whose verdict must not count.
                if error.kind() != io::ErrorKind::NotFound {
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
                    link: (self.link)(self.origins[origin].with_addresses(addresses))?,
                    origin,
                    address,
                    health: Mutex::default(),
                }),
            });
        }
        after.sort_by_key(|endpoint| endpoint.origin);
        self.current.store(Arc::new(after));
        outcome
    }
}

/// A name that no longer exists is an error of the kind `NotFound`.
fn system_look_up(host: String, port: u16) -> Lookup {
    let look_up = move || match dns_lookup::lookup_host(&host) {
        Ok(found) => Ok(found
            .take(MAX_ADDRESSES_PER_NAME)
            .map(|ip| (ip, port).into())
            .collect()),
        Err(error) => match error.kind() {
            LookupErrorKind::NoName | LookupErrorKind::NoData => {
                Err(io::Error::new(io::ErrorKind::NotFound, error))
            }
            _ => Err(error.into()),
        },
    };
    Box::pin(async { tokio::task::spawn_blocking(look_up).await? })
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

//! Spreads calls over every address of a backend, call by call.
//!
//! A name is resolved again every few seconds while in use, which follows a headless Service.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use admission_gateway_config::{Backend, Connection, Fault};
use arc_swap::ArcSwap;
use rustls::pki_types::ServerName;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::{Host, Url};

use super::Dialer;
use crate::{Cause, Failure, tls};

const RESOLVE_EVERY: Duration = Duration::from_secs(5);
/// While every address fails, a name is resolved again this soon.
const RESOLVE_AFTER_FAILURE: Duration = Duration::from_millis(200);
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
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
    /// Held while resolving, and holding why the last try found nothing.
    resolving: Arc<Mutex<Option<Failure>>>,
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
            resolving: Arc::default(),
        }))
    }

    /// The next address in turn that is not resting, or else the one that failed longest ago.
    pub(crate) async fn pick(self: &Arc<Self>) -> Result<Arc<Endpoint<L>>, Failure> {
        let now = self.now();
        let age = Duration::from_millis(now.saturating_sub(self.resolved_at.load(Relaxed)));
        if let Some(endpoint) = self.next_in_turn(now) {
            if age > RESOLVE_EVERY {
                self.start_resolving();
            }
            return Ok(endpoint);
        }
        if age > RESOLVE_AFTER_FAILURE || self.resolved_at.load(Relaxed) == 0 {
            self.start_resolving();
        }
        let unresolved = self.resolving.lock().await.clone();
        let current = self.current.load();
        let longest_rested = current.iter().min_by_key(|e| e.resting_until.load(Relaxed));
        self.next_in_turn(self.now())
            .or_else(|| longest_rested.cloned())
            .ok_or_else(|| unresolved.unwrap_or_else(|| Cause::Connection.because("no address")))
    }

    /// Lets the address rest if the call's connection failed.
    pub(crate) fn report<T>(&self, endpoint: &Endpoint<L>, outcome: &Result<T, Failure>) {
        let until = match outcome {
            Err(failure) if failure.cause == Cause::Connection => {
                self.now() + REST_AFTER_FAILURE.as_millis() as u64
            }
            _ if endpoint.resting_until.load(Relaxed) == 0 => return,
            _ => 0,
        };
        endpoint.resting_until.store(until, Relaxed);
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
        let Ok(mut unresolved) = self.resolving.clone().try_lock_owned() else {
            return;
        };
        let endpoints = self.clone();
        tokio::spawn(async move { *unresolved = endpoints.resolve().await });
    }

    async fn resolve(&self) -> Option<Failure> {
        let before = self.current.load_full();
        let (mut after, mut failure) = (Vec::new(), None);
        for (index, origin) in self.origins.iter().enumerate() {
            let known = || before.iter().filter(|endpoint| endpoint.origin == index);
            let found = addresses(&origin.url).await.unwrap_or_else(|error| {
                failure = Some(error);
                // An outage of DNS is no reason to drop addresses that still work.
                known().map(|endpoint| vec![endpoint.address]).collect()
            });
            for addresses in found {
                let address = addresses[0];
                if let Some(same) = known().find(|endpoint| endpoint.address == address) {
                    after.push(same.clone());
                    continue;
                }
                match (self.link)(Dialer {
                    addresses,
                    ..origin.clone()
                }) {
                    Ok(link) => after.push(Arc::new(Endpoint {
                        link,
                        origin: index,
                        address,
                        resting_until: AtomicU64::new(0),
                    })),
                    Err(error) => failure = Some(error),
                }
            }
        }
        self.current.store(Arc::new(after));
        self.resolved_at.store(self.now(), Relaxed);
        failure
    }
}

fn host(url: &Url) -> String {
    match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        _ => url.host_str().unwrap_or_default().to_owned(),
    }
}

/// One list for each address of the preferred IP family, ending in a fallback from the other.
async fn addresses(url: &Url) -> Result<Vec<Vec<SocketAddr>>, Failure> {
    let (host, port) = (host(url), url.port_or_known_default().unwrap_or(80));
    let unresolved = |why: &dyn std::fmt::Display| {
        Cause::Connection.because(format_args!("can't resolve {host}: {why}"))
    };
    let found = tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host((&*host, port)))
        .await
        .map_err(|_| unresolved(&"DNS did not answer"))?
        .map_err(|error| unresolved(&error))?;
    Ok(with_fallbacks(found.take(MAX_ADDRESSES_PER_NAME).collect()))
}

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
mod tests {
    use super::*;

    fn three() -> Arc<Endpoints<u16>> {
        let connection = Connection {
            urls: (1..=3)
                .map(|port| format!("http://127.0.0.1:{port}"))
                .collect(),
            ..Connection::default()
        };
        let port = |dialer: Dialer| Ok(dialer.addresses[0].port());
        Endpoints::new(&Backend::default(), &connection, &[], port).unwrap()
    }

    async fn picks(endpoints: &Arc<Endpoints<u16>>, count: usize) -> Vec<u16> {
        let mut ports = Vec::new();
        for _ in 0..count {
            ports.push(endpoints.pick().await.unwrap().link);
        }
        ports.sort();
        ports
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_address_rests_and_then_gets_its_share_again() {
        let endpoints = three();
        let first = endpoints.pick().await.unwrap();
        endpoints.report::<()>(&first, &Err(Cause::Connection.because("refused")));
        assert_eq!(picks(&endpoints, 4).await, [2, 2, 3, 3]);
        tokio::time::advance(REST_AFTER_FAILURE).await;
        assert_eq!(picks(&endpoints, 3).await, [1, 2, 3]);
    }

    #[test]
    fn a_dual_stack_name_counts_each_server_once() {
        let [a, b, c] = ["[::1]:1", "127.0.0.1:1", "[::1]:2"].map(|text| text.parse().unwrap());
        assert_eq!(with_fallbacks(vec![a, b, c]), [[a, b], [c, b]]);
    }
}

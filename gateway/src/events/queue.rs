//! A bounded queue that shares its room and its pace fairly: among namespaces first, since a
//! tenant can make any number of owners, and then among the owners in each.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::ownership::Owner;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::telemetry::metrics;

const WORKERS: usize = 4;
/// How many steps an owner that has been quiet may take at once.
const BURST: u32 = 50;
const MAX_PER_OWNER: usize = 500;
/// Charged for every item, which bounds their number too.
const OVERHEAD_BYTES: usize = 1024;

pub(super) struct Queue<T> {
    name: &'static str,
    max_bytes: usize,
    /// Between one owner's steps, once its burst is spent.
    interval: Duration,
    state: Mutex<State<T>>,
    changed: Notify,
}

pub(super) struct Item<T> {
    /// Items of one owner with equal keys are folded into one while they wait.
    pub(super) key: blake3::Hash,
    pub(super) bytes: usize,
    /// What it counts for in the owner's pace.
    pub(super) steps: u32,
    pub(super) work: T,
}

struct State<T> {
    tenants: HashMap<String, Tenant<T>>,
    items: usize,
    bytes: usize,
    turns: u64,
}

struct Tenant<T> {
    lanes: HashMap<Owner, Lane<T>>,
    bytes: usize,
    last_turn: u64,
}

struct Lane<T> {
    /// Each with how often it was pushed.
    waiting: VecDeque<(Item<T>, u32)>,
    bytes: usize,
    last_turn: u64,
    /// When the steps taken so far will have been earned.
    earned: Instant,
    /// One item at a time keeps an owner's Events in order, and its trouble to one worker.
    busy: bool,
}

impl<T: Send + 'static> Queue<T> {
    pub(super) fn new(name: &'static str, max_bytes: usize, interval: Duration) -> Arc<Self> {
        let state = State {
            tenants: HashMap::new(),
            items: 0,
            bytes: 0,
            turns: 0,
        };
        Arc::new(Self {
            name,
            max_bytes,
            interval,
            state: Mutex::new(state),
            changed: Notify::new(),
        })
    }

    /// Starts the workers. `handle` is told how many pushes an item stands for.
    pub(super) fn serve<F>(self: &Arc<Self>, handle: impl Fn(T, u32) -> F + Clone + Send + 'static)
    where
        F: Future<Output = ()> + Send,
    {
        for _ in 0..WORKERS {
            let (queue, handle) = (self.clone(), handle.clone());
            tokio::spawn(async move {
                loop {
                    let (owner, work, count) = queue.next().await;
                    handle(work, count).await;
                    if let Some(lane) = queue.state.lock().lane(&owner) {
                        lane.busy = false;
                    }
                }
            });
        }
    }

    /// Whether it was taken. When the queue is full, whoever holds most of it loses the newest.
    pub(super) fn push(&self, owner: &Owner, mut item: Item<T>) -> bool {
        let mut state = self.state.lock();
        if let Some(lane) = state.lane(owner) {
            let mut waiting = lane.waiting.iter_mut();
            if let Some((_, count)) = waiting.find(|(other, _)| other.key == item.key) {
                *count = count.saturating_add(1);
                return true;
            }
            if lane.waiting.len() >= MAX_PER_OWNER {
                metrics::dropped(self.name, "rate_limited");
                return false;
            }
        }
        item.bytes += OVERHEAD_BYTES;
        state.add(owner, item);
        let mut taken = true;
        while state.bytes > self.max_bytes
            && let Some(loser) = state.shed()
        {
            metrics::dropped(self.name, "full");
            taken &= loser != *owner;
        }
        metrics::queue_depth(self.name, state.items);
        drop(state);
        self.changed.notify_one();
        taken
    }

    pub(super) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        let mut lanes = state.tenants.values().flat_map(|t| t.lanes.values());
        state.items == 0 && !lanes.any(|lane| lane.busy)
    }

    async fn next(&self) -> (Owner, T, u32) {
        loop {
            let items = {
                let mut state = self.state.lock();
                if let Some(next) = state.take(self.interval) {
                    metrics::queue_depth(self.name, state.items);
                    self.changed.notify_one();
                    return next;
                }
                state.items
            };
            tokio::select! {
                () = self.changed.notified() => {}
                () = tokio::time::sleep(self.interval / 2), if items > 0 => {}
            }
        }
    }
}

impl<T> State<T> {
    fn lane(&mut self, owner: &Owner) -> Option<&mut Lane<T>> {
        self.tenants.get_mut(&owner.namespace)?.lanes.get_mut(owner)
    }

    fn add(&mut self, owner: &Owner, item: Item<T>) {
        let tenant = self.tenants.entry(owner.namespace.clone());
        let tenant = tenant.or_insert_with(|| Tenant {
            lanes: HashMap::new(),
            bytes: 0,
            last_turn: 0,
        });
        let lane = tenant.lanes.entry(owner.clone()).or_insert_with(|| Lane {
            waiting: VecDeque::new(),
            bytes: 0,
            last_turn: 0,
            earned: Instant::now(),
            busy: false,
        });
        for bytes in [&mut self.bytes, &mut tenant.bytes, &mut lane.bytes] {
            *bytes += item.bytes;
        }
        self.items += 1;
        lane.waiting.push_back((item, 1));
    }

    fn remove(
        &mut self,
        owner: &Owner,
        pop: impl FnOnce(&mut Lane<T>) -> Option<(Item<T>, u32)>,
    ) -> Option<(Item<T>, u32)> {
        let tenant = self.tenants.get_mut(&owner.namespace)?;
        let lane = tenant.lanes.get_mut(owner)?;
        let (item, count) = pop(lane)?;
        for bytes in [&mut self.bytes, &mut tenant.bytes, &mut lane.bytes] {
            *bytes -= item.bytes;
        }
        self.items -= 1;
        if lane.is_spent(Instant::now()) {
            tenant.lanes.remove(owner);
        }
        Some((item, count))
    }

    fn shed(&mut self) -> Option<Owner> {
        let tenant = self.tenants.values().max_by_key(|tenant| tenant.bytes)?;
        let (owner, _) = tenant.lanes.iter().max_by_key(|(_, lane)| lane.bytes)?;
        let owner = owner.clone();
        self.remove(&owner, |lane| lane.waiting.pop_back())?;
        Some(owner)
    }

    fn take(&mut self, interval: Duration) -> Option<(Owner, T, u32)> {
        let now = Instant::now();
        self.tenants.retain(|_, tenant| {
            tenant.lanes.retain(|_, lane| !lane.is_spent(now));
            !tenant.lanes.is_empty()
        });
        let horizon = now + interval * (BURST - 1);
        let lanes = self.tenants.values().flat_map(|tenant| {
            let lanes = tenant.lanes.iter();
            lanes.map(|(owner, lane)| (tenant.last_turn, lane, owner))
        });
        let (.., owner) = lanes
            .filter(|(_, lane, _)| !lane.busy && !lane.waiting.is_empty() && lane.earned <= horizon)
            .min_by_key(|(tenants_turn, lane, _)| (*tenants_turn, lane.last_turn))?;
        let owner = owner.clone();
        self.turns += 1;
        let turn = self.turns;
        self.tenants.get_mut(&owner.namespace)?.last_turn = turn;
        let (item, count) = self.remove(&owner, |lane| {
            let (item, count) = lane.waiting.pop_front()?;
            (lane.busy, lane.last_turn) = (true, turn);
            lane.earned = lane.earned.max(now) + interval * item.steps;
            Some((item, count))
        })?;
        Some((owner, item.work, count))
    }
}

impl<T> Lane<T> {
    /// Whether a new lane would be no different.
    fn is_spent(&self, now: Instant) -> bool {
        !self.busy && self.waiting.is_empty() && self.earned <= now
    }
}

#[cfg(test)]
mod tests;

//! A bounded queue that shares its memory and its rate fairly: among namespaces first, since a
//! tenant can make any number of owners, and then among the owners in each.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use admission_gateway_backends::ownership::Owner;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::background;
use crate::observe::counters;

const WORKERS: usize = 4;
/// An owner's rate limit is a token bucket of this size.
const BURST: u32 = 50;
const MAX_PER_OWNER: usize = 500;
/// Charged for every item, which bounds their number too.
pub(super) const OVERHEAD_BYTES: usize = 1024;

pub(super) struct Queue<T> {
    name: &'static str,
    max_bytes: usize,
    /// The time in which an owner gains one token.
    interval: Duration,
    state: Mutex<State<T>>,
    changed: Notify,
}

pub(super) struct Item<T> {
    /// Items of one owner with equal keys are folded into one while they wait.
    pub(super) key: blake3::Hash,
    pub(super) bytes: usize,
    /// How many of the owner's tokens it takes.
    pub(super) tokens: u32,
    pub(super) work: T,
}

struct State<T> {
    tenants: HashMap<String, Tenant<T>>,
    items: usize,
    bytes: usize,
    turns: u64,
}

struct Tenant<T> {
    owners: HashMap<Owner, OwnerQueue<T>>,
    bytes: usize,
    last_turn: u64,
}

struct OwnerQueue<T> {
    /// Each with how often it was pushed.
    waiting: VecDeque<(Item<T>, u32)>,
    bytes: usize,
    last_turn: u64,
    /// When the owner's token bucket will be full again.
    refilled: Instant,
    /// An owner has one item in progress at most, so its Events stay in order and block one worker.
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
            background::spawn(self.name, async move {
                loop {
                    let (owner, work, count) = queue.next().await;
                    handle(work, count).await;
                    if let Some(of_owner) = queue.state.lock().queue_of(&owner) {
                        of_owner.busy = false;
                    }
                }
            });
        }
    }

    /// Returns whether it was accepted. A full queue drops the newest item of its largest user.
    pub(super) fn push(&self, owner: &Owner, mut item: Item<T>) -> bool {
        let mut state = self.state.lock();
        if let Some(queue) = state.queue_of(owner) {
            let mut waiting = queue.waiting.iter_mut();
            if let Some((_, count)) = waiting.find(|(other, _)| other.key == item.key) {
                *count = count.saturating_add(1);
                return true;
            }
            if queue.waiting.len() >= MAX_PER_OWNER {
                counters::dropped(self.name, "rate_limited");
                return false;
            }
        }
        item.bytes += OVERHEAD_BYTES;
        state.add(owner, item);
        let mut taken = true;
        while state.bytes > self.max_bytes
            && let Some(loser) = state.shed()
        {
            counters::dropped(self.name, "full");
            taken &= loser != *owner;
        }
        counters::queue_depth(self.name, state.items);
        drop(state);
        self.changed.notify_one();
        taken
    }

    pub(super) fn is_idle(&self) -> bool {
        let state = self.state.lock();
        let mut owners = state.tenants.values().flat_map(|t| t.owners.values());
        state.items == 0 && !owners.any(|queue| queue.busy)
    }

    async fn next(&self) -> (Owner, T, u32) {
        loop {
            let items = {
                let mut state = self.state.lock();
                if let Some(next) = state.take(self.interval) {
                    counters::queue_depth(self.name, state.items);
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
    fn queue_of(&mut self, owner: &Owner) -> Option<&mut OwnerQueue<T>> {
        self.tenants
            .get_mut(&owner.namespace)?
            .owners
            .get_mut(owner)
    }

    fn add(&mut self, owner: &Owner, item: Item<T>) {
        let tenant = self.tenants.entry(owner.namespace.clone());
        let tenant = tenant.or_insert_with(|| Tenant {
            owners: HashMap::new(),
            bytes: 0,
            last_turn: 0,
        });
        let queue = tenant
            .owners
            .entry(owner.clone())
            .or_insert_with(|| OwnerQueue {
                waiting: VecDeque::new(),
                bytes: 0,
                last_turn: 0,
                refilled: Instant::now(),
                busy: false,
            });
        for bytes in [&mut self.bytes, &mut tenant.bytes, &mut queue.bytes] {
            *bytes += item.bytes;
        }
        self.items += 1;
        queue.waiting.push_back((item, 1));
    }

    fn remove(
        &mut self,
        owner: &Owner,
        pop: impl FnOnce(&mut OwnerQueue<T>) -> Option<(Item<T>, u32)>,
    ) -> Option<(Item<T>, u32)> {
        let tenant = self.tenants.get_mut(&owner.namespace)?;
        let queue = tenant.owners.get_mut(owner)?;
        let (item, count) = pop(queue)?;
        for bytes in [&mut self.bytes, &mut tenant.bytes, &mut queue.bytes] {
            *bytes -= item.bytes;
        }
        self.items -= 1;
        if queue.is_unused(Instant::now()) {
            tenant.owners.remove(owner);
        }
        Some((item, count))
    }

    fn shed(&mut self) -> Option<Owner> {
        let tenant = self.tenants.values().max_by_key(|tenant| tenant.bytes)?;
        let (owner, _) = tenant.owners.iter().max_by_key(|(_, queue)| queue.bytes)?;
        let owner = owner.clone();
        self.remove(&owner, |queue| queue.waiting.pop_back())?;
        Some(owner)
    }

    fn take(&mut self, interval: Duration) -> Option<(Owner, T, u32)> {
        let now = Instant::now();
        self.tenants.retain(|_, tenant| {
            tenant.owners.retain(|_, queue| !queue.is_unused(now));
            !tenant.owners.is_empty()
        });
        let horizon = now + interval * (BURST - 1);
        let owners = self.tenants.values().flat_map(|tenant| {
            let owners = tenant.owners.iter();
            owners.map(|(owner, queue)| (tenant.last_turn, queue, owner))
        });
        let (.., owner) = owners
            .filter(|(_, queue, _)| {
                !queue.busy && !queue.waiting.is_empty() && queue.refilled <= horizon
            })
            .min_by_key(|(tenants_turn, queue, _)| (*tenants_turn, queue.last_turn))?;
        let owner = owner.clone();
        self.turns += 1;
        let turn = self.turns;
        self.tenants.get_mut(&owner.namespace)?.last_turn = turn;
        let (item, count) = self.remove(&owner, |queue| {
            let (item, count) = queue.waiting.pop_front()?;
            (queue.busy, queue.last_turn) = (true, turn);
            queue.refilled = queue.refilled.max(now) + interval * item.tokens;
            Some((item, count))
        })?;
        Some((owner, item.work, count))
    }
}

impl<T> OwnerQueue<T> {
    /// Whether it holds no state, and so can be removed.
    fn is_unused(&self, now: Instant) -> bool {
        !self.busy && self.waiting.is_empty() && self.refilled <= now
    }
}

#[cfg(test)]
mod tests;

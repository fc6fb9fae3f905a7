//! A part of the memory account.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::Instant;

/// Nearly everything is smaller. A flood of larger items leaves these a quarter of the share.
pub(crate) const SMALL: usize = 256 << 10;
/// However many teams there are, each is assured of this much while their part of a share lasts.
const ONE_CALL: usize = 96 << 10;
/// Waiters poll, since in a queue a small item would be stuck behind the large ones.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(10);

/// The right to go past a share's limit.
pub(super) type Overdraft = OwnedMutexGuard<()>;

pub(super) struct Share {
    pub(super) limit: usize,
    /// While the share is empty it takes one item of up to this size, whatever its limit.
    largest: usize,
    used: AtomicUsize,
    /// For a team's quota, these are the teams of the share that it is a part of.
    pub(super) teams: Arc<Teams>,
    is_quota: bool,
}

/// What all teams together hold of one share.
#[derive(Default)]
pub(super) struct Teams {
    pub(super) count: AtomicUsize,
    used: AtomicUsize,
}

/// Bytes that count as used until this is dropped.
pub(crate) struct MemoryPermit {
    share: Arc<Share>,
    bytes: usize,
    overdraft: Option<Arc<Overdraft>>,
    /// The same bytes in a team's quota.
    quota: Option<Box<MemoryPermit>>,
}

impl Share {
    pub(super) fn new(limit: usize, largest: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            largest,
            used: AtomicUsize::new(0),
            teams: Arc::default(),
            is_quota: false,
        })
    }

    /// A quota, whose limit is what all teams may draw on.
    pub(super) fn for_a_team(&self) -> Arc<Self> {
        Arc::new(Self {
            limit: self.limit / 2,
            largest: self.limit / 2,
            used: AtomicUsize::new(0),
            teams: self.teams.clone(),
            is_quota: true,
        })
    }

    /// A team may hold half of what the others leave, or all of that for a single item. Whatever they
    /// hold, it is assured of an even part of a further half.
    fn fits_quota(&self, own: usize, bytes: usize) -> bool {
        let of_other_teams = self.teams.used.load(Relaxed).saturating_sub(self.used());
        let left = self.limit.saturating_sub(of_other_teams);
        let assured = self.limit / 2 / self.teams.count.load(Relaxed).max(1);
        let is_assured =
            own + bytes <= assured.max(ONE_CALL) && of_other_teams < self.limit / 2 * 3;
        // What grows bit by bit is no single item.
        is_assured || own + bytes <= if self.used() == 0 { left } else { left / 2 }
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(super) fn could_hold(&self, bytes: usize) -> bool {
        bytes <= self.largest || self.fits(0, bytes)
    }

    fn fits(&self, others: usize, bytes: usize) -> bool {
        if self.is_quota {
            return self.fits_quota(others, bytes);
        }
        let ceiling = match bytes {
            ..=SMALL => self.limit,
            _ => self.limit / 4 * 3,
        };
        others + bytes <= ceiling || (others == 0 && bytes <= self.largest)
    }

    pub(super) fn empty_permit(self: &Arc<Self>) -> MemoryPermit {
        MemoryPermit {
            share: self.clone(),
            bytes: 0,
            overdraft: None,
            quota: None,
        }
    }

    pub(super) fn try_take(self: &Arc<Self>, bytes: usize) -> Option<MemoryPermit> {
        let mut permit = self.empty_permit();
        permit.grow_to(bytes).then_some(permit)
    }

    /// From `urgent` on, it keeps telling `shortage` that it is waiting.
    pub(super) async fn take(
        self: &Arc<Self>,
        bytes: usize,
        shortage: &Notify,
        urgent: Instant,
    ) -> MemoryPermit {
        loop {
            if let Some(permit) = self.try_take(bytes) {
                return permit;
            }
            if urgent <= Instant::now() {
                shortage.notify_waiters();
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    pub(super) fn overdraw(self: &Arc<Self>, bytes: usize, turn: Arc<Overdraft>) -> MemoryPermit {
        self.used.fetch_add(bytes, Relaxed);
        MemoryPermit {
            share: self.clone(),
            bytes,
            overdraft: Some(turn),
            quota: None,
        }
    }
}

impl MemoryPermit {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn counted_against(mut self, quota: Option<Self>) -> Self {
        self.quota = quota.map(Box::new);
        self
    }

    /// Whether it now covers that many bytes.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            return true;
        }
        if self
            .quota
            .as_mut()
            .is_some_and(|quota| !quota.grow_to(bytes))
        {
            return false;
        }
        let grown = |used: usize| {
            let others = used - self.bytes;
            self.share.fits(others, bytes).then_some(others + bytes)
        };
        let has_grown = self
            .share
            .used
            .fetch_update(Relaxed, Relaxed, grown)
            .is_ok();
        if has_grown {
            if self.share.is_quota {
                self.share.teams.used.fetch_add(bytes - self.bytes, Relaxed);
            }
            self.bytes = bytes;
        }
        has_grown
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) {
        let freed = self.bytes.saturating_sub(bytes);
        self.share.used.fetch_sub(freed, Relaxed);
        if self.share.is_quota {
            self.share.teams.used.fetch_sub(freed, Relaxed);
        }
        self.bytes -= freed;
        if let Some(quota) = &mut self.quota {
            quota.shrink_to(bytes);
        }
    }

    pub(super) fn is_overdraft(&self) -> bool {
        self.overdraft.is_some()
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

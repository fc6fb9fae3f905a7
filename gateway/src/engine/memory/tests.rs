use admission_gateway_config::ByteSize;
use futures_util::future::join_all;

use super::share::SMALL;
use super::*;

const MIB: usize = 1 << 20;

fn memory() -> Arc<Memory> {
    Memory::new(&Limits {
        max_bytes_in_flight: ByteSize(16 * MIB),
        ..Limits::default()
    })
}

fn used(memory: &Memory) -> usize {
    memory.usage().map(|share| share.used).sum()
}

fn soon() -> Instant {
    Instant::now() + Duration::from_secs(10)
}

#[tokio::test(start_paused = true)]
async fn large_reviews_leave_room_for_small_ones_and_give_their_room_back() {
    let memory = memory();
    let admit = |bytes| memory.admit(Action::Deny, bytes - REVIEW_OVERHEAD);
    let large = admit(12 * MIB).await.unwrap();
    assert!(admit(SMALL + 1).await.is_none());
    assert!(admit(SMALL).await.is_some());
    drop(large);
    assert!(admit(12 * MIB).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn advisory_work_has_a_cap_and_takes_nothing_from_enforced_work() {
    let memory = memory();
    let mut held = Vec::new();
    for action in [Action::Warn, Action::Audit] {
        let review = ReviewMemory::new(&memory, action, None);
        while let Some(permit) = memory.admit(action, SMALL / 2).await {
            held.push(permit);
        }
        assert!(review.reserve(9 * MIB, soon()).await.is_err());
        while let Ok(permit) = review.reserve(SMALL, soon()).await {
            held.push(permit);
        }
    }
    assert!((23 * MIB..=24 * MIB).contains(&used(&memory)));

    let start = Instant::now();
    let body = memory.admit(Action::Deny, 8 * MIB).await;
    let enforced = ReviewMemory::new(&memory, Action::Deny, Some(body.unwrap()));
    assert!(enforced.reserve(8 * MIB, soon()).await.is_ok());
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn reviews_that_each_need_more_than_they_hold_all_finish_within_one_overdraft() {
    let memory = memory();
    let review = async |_| {
        let review = ReviewMemory::new(&memory, Action::Deny, None);
        let reply = async |bytes| {
            review.keep(review.reserve(bytes, soon()).await.unwrap());
            tokio::time::sleep(Duration::from_millis(20)).await;
            assert!(used(&memory) <= (12 + 4 + 4 + 40) * MIB);
        };
        reply(4 * MIB).await;
        tokio::join!(reply(4 * MIB), reply(40 * MIB));
    };
    join_all((0..20).map(review)).await;
    assert_eq!(used(&memory), 0);
}

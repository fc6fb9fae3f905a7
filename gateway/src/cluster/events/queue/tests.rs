use admission_gateway_backends::ownership::Tool;

use super::*;

const SECOND: Duration = Duration::from_secs(1);
type Log = Arc<Mutex<Vec<(String, u32)>>>;

fn push(queue: &Queue<String>, namespace: &str, name: &str, number: usize) -> bool {
    let owner = Owner {
        tool: Tool::FluxKustomize,
        namespace: namespace.into(),
        name: name.into(),
    };
    let item = Item {
        key: blake3::hash(&number.to_le_bytes()),
        bytes: 0,
        tokens: 1,
        work: format!("{namespace}/{name}"),
    };
    queue.push(&owner, item)
}

fn record(queue: &Arc<Queue<String>>) -> Log {
    let log = Log::default();
    let shared = log.clone();
    queue.serve(move |work, count| {
        shared.lock().push((work, count));
        tokio::time::sleep(Duration::from_millis(1))
    });
    log
}

#[tokio::test(start_paused = true)]
async fn repeats_fold_while_they_wait() {
    let queue = Queue::new("test", 2 * OVERHEAD_BYTES, SECOND);
    assert!((0..10_000).all(|_| push(&queue, "a", "apps", 0)));
    assert!(!queue.is_idle());
    let log = record(&queue);
    tokio::time::sleep(SECOND).await;
    assert_eq!(*log.lock(), [("a/apps".into(), 10_000)]);
    assert!(queue.is_idle());
}

#[tokio::test(start_paused = true)]
async fn a_noisy_owner_is_paced_and_its_neighbour_is_not() {
    let queue = Queue::new("test", 1 << 20, SECOND);
    let taken = (0..1000).filter(|n| push(&queue, "a", "noisy", *n)).count();
    assert_eq!(taken, MAX_PER_OWNER);
    let log = record(&queue);
    tokio::time::sleep(SECOND * 10 + SECOND * 3 / 4).await;
    assert_eq!(log.lock().len(), BURST as usize + 10);
    push(&queue, "a", "quiet", 0);
    tokio::time::sleep(Duration::from_millis(1)).await;
    assert_eq!(log.lock().last().unwrap().0, "a/quiet");
    tokio::time::sleep(SECOND * 500).await;
    assert_eq!(log.lock().len(), MAX_PER_OWNER + 1);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_with_many_owners_takes_neither_anothers_room_nor_its_turn() {
    let queue = Queue::new("test", 100 * OVERHEAD_BYTES, SECOND);
    for number in 0..1000 {
        push(&queue, "noisy", &number.to_string(), 0);
    }
    assert!(push(&queue, "quiet", "apps", 0));
    assert_eq!(queue.state.lock().tenants["noisy"].owners.len(), 99);
    let log = record(&queue);
    tokio::time::sleep(SECOND).await;
    assert_eq!(log.lock().len(), 100);
    assert!(log.lock()[..2].iter().any(|(who, _)| who == "quiet/apps"));
}

#[tokio::test(start_paused = true)]
async fn whatever_is_pushed_the_bound_holds_and_nothing_is_left_behind() {
    let mut random = fastrand::Rng::with_seed(7);
    let queue = Queue::new("test", 20 * OVERHEAD_BYTES, SECOND);
    record(&queue);
    for _ in 0..5000 {
        let [namespace, name] = [4, 6].map(|kinds| random.u8(..kinds).to_string());
        push(&queue, &namespace, &name, random.usize(..30));
        assert!(queue.state.lock().items <= 20);
        if random.u8(..40) == 0 {
            tokio::time::sleep(Duration::from_millis(random.u64(..50))).await;
        }
    }
    tokio::time::sleep(SECOND * 100).await;
    assert!(queue.is_idle());
    let mut state = queue.state.lock();
    assert!(state.take(SECOND).is_none());
    assert_eq!((state.bytes, state.tenants.len()), (0, 0));
}

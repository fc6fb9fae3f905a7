//! The memory that a replica holds while it has nothing to do.
//!
//! Its resident memory would be no measure of that. With the same 11 MiB in use, the allocator keeps
//! anything from 15 to 85 MiB of freed pages, depending on the last bursts.

use std::fs;
use std::io::read_to_string;
use std::os::unix::net::UnixStream;

use admission_gateway_tests::Gateway;
use serde_json::Value;

pub const HEAP_SOCKET: &str = "heap";
/// mimalloc reserves its arenas a GiB at a time, and no other mapping comes near that.
const ARENA_KIB: u64 = 1 << 20;
/// Caches and the status page's records differ by less than this between two moments.
const HEAP_SLACK_KIB: u64 = 256;
/// What the status page keeps of a decision, and of a try that is reduced to its time.
const RECORD_BYTES: u64 = 2048;
const TRY_BYTES: u64 = 32;
/// Threads come and go, and the C library keeps their stacks.
const OTHER_SLACK_KIB: u64 = 4096;

#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    /// What Rust code has allocated and not freed, exactly.
    heap_kib: u64,
    /// What is resident outside the allocator's arenas: stacks, and what C libraries allocate.
    other_kib: u64,
    /// About what the status page's lists take. They have limits, which a short run does not reach.
    remembered_kib: u64,
}

impl Footprint {
    pub async fn of(replica: &Gateway) -> Self {
        let socket = UnixStream::connect(replica.path(HEAP_SOCKET));
        let socket = socket.expect("the gateway must be built with the feature count-heap");
        let heap: u64 = read_to_string(socket).unwrap().parse().unwrap();
        let mappings = fs::read_to_string(format!("/proc/{}/smaps", replica.process().pid()));
        let mappings = mappings.unwrap();
        let column = |name: &'static str| {
            let values = mappings
                .lines()
                .filter_map(move |line| line.strip_prefix(name));
            values.map(|value| value.trim_end_matches("kB").trim().parse::<u64>().unwrap())
        };
        let others = column("Size:").zip(column("Anonymous:"));
        let others = others.filter(|(size, _)| *size < ARENA_KIB);
        let activity = replica.admin("/status/activity.json").await.success();
        Self {
            remembered_kib: remembered_bytes(&activity) / 1024,
            heap_kib: heap / 1024,
            other_kib: others.map(|(_, resident)| resident).sum(),
        }
    }

    /// A long run gets one more byte for each review in between, which is too little to hide an allocation.
    pub fn is_no_more_than(self, earlier: Self, reviews: u64) -> bool {
        let remembered = self.remembered_kib.saturating_sub(earlier.remembered_kib);
        self.heap_kib <= earlier.heap_kib + remembered + HEAP_SLACK_KIB + reviews / 1024
            && self.other_kib <= earlier.other_kib + OTHER_SLACK_KIB
    }
}

fn remembered_bytes(status: &Value) -> u64 {
    let member = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("record", _) => RECORD_BYTES,
        ("earlier", Value::Array(times)) => TRY_BYTES * times.len() as u64,
        _ => remembered_bytes(value),
    };
    match status {
        Value::Object(members) => members.iter().map(member).sum(),
        Value::Array(items) => items.iter().map(remembered_bytes).sum(),
        _ => 0,
    }
}

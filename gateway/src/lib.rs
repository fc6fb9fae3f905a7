//! One Kubernetes admission webhook in front of many HTTP and gRPC backends.
//!
//! The product is the `admission-gateway` command; this library only lets it be started.

mod cli;
mod cluster;
mod engine;
mod files;
#[cfg(fuzzing)]
pub mod fuzzing;
#[cfg(all(test, not(fuzzing)))]
mod fuzzing;
mod heap;
mod lifecycle;
mod load;
mod serve;
mod tools;

use admission_gateway_observe::{self as observe, background, throttle};
use admission_gateway_record::{self as record, text};

pub use self::cli::run;
#[cfg(feature = "count-heap")]
pub use self::heap::serve_heap_count;

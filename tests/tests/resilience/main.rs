//! The gateway under failure, overload, reloads and restarts.

mod balancing;
mod breaker;
mod certificates;
mod connections;
mod mount;
mod nesting;
mod reload;
mod scene;
mod shutdown;
mod sizes;
mod wire;

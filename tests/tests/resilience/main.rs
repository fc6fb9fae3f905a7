//! The gateway under failure, overload, reloads and restarts.

mod balancing;
mod breaker;
mod certificates;
mod connections;
mod fault_run;
mod manual;
mod memory;
mod mount;
mod nesting;
mod reload;
mod scene;
mod shutdown;
mod sizes;
mod wire;

//! The gateway under failure, overload, reloads and restarts.

mod balancing;
mod breaker;
mod bystanders;
mod certificates;
mod common;
mod connections;
mod dns;
mod fault_run;
mod limits;
mod memory;
mod mount;
mod nesting;
mod reload;
mod shutdown;
mod sizes;
mod wire;

//! The decision log, and the commands that try things out: `demo`, `review`, `replay`, `test` and
//! `test-backend`.

mod as_a_cluster;
mod cases;
mod demo;
mod gating;
mod life_cycle;
mod manual;
mod reading;
mod recording;
mod replaying;
mod reports;
mod reviewing;
mod secrets;
mod slips;
mod support;
mod test_backend;
mod values;

//! The decision log, and the commands that try things out: `demo`, `review`, `replay`, `test` and
//! `test-backend`.

mod cases;
mod demo;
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

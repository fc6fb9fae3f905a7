//! The decision log, and the commands that try things out: `demo`, `review`, `replay` and `test-backend`.

mod conformance;
mod demo;
mod manual;
mod recording;
mod replaying;
mod reviewing;
mod setting;

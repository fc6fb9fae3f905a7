#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| admission_gateway::fuzzing::variable(input));

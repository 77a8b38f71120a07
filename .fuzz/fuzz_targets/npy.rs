#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tallow_fuzz::feed("npy", bytes));

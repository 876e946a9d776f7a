//! Fuzzes [`veilray_fuzz::fuzz_data`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| veilray_fuzz::fuzz_data(bytes));

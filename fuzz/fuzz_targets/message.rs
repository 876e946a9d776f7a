//! Fuzzes [`veilray_fuzz::message`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| veilray_fuzz::message(bytes));

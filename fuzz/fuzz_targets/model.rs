//! Fuzzes [`veilray_fuzz::model`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| veilray_fuzz::model(bytes));

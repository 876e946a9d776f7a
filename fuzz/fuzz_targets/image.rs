//! Fuzzes [`veilray_fuzz::image`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| veilray_fuzz::image(bytes));

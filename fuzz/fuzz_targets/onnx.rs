//! Fuzzes [`veilray_fuzz::fuzz_onnx`].
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| veilray_fuzz::fuzz_onnx(bytes));

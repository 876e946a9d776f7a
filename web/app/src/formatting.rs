//! Formats numbers and phrases for the page.

use js_sys::JsString;

use crate::age_text::format_age;

/// Rounds to one decimal place, but never rounds a non-zero size to zero.
pub fn format_megabytes(byte_count: usize) -> String {
    let tenths = ((byte_count + 50_000) / 100_000).max(byte_count.min(1));
    format!("{}.{}\u{a0}MB", tenths / 10, tenths % 10)
}

pub fn format_duration(milliseconds: f64) -> String {
    match milliseconds as u64 {
        milliseconds @ ..1000 => format!("{milliseconds} ms"),
        milliseconds => format!("{}.{} s", milliseconds / 1000, milliseconds / 100 % 10),
    }
}

pub fn round_to_percent(fraction: f64) -> u32 {
    (fraction * 100.0).round() as u32
}

/// Formats a natural frequency. It is never "0 in 100" or "100 in 100", since no model is that certain.
pub fn format_probability(probability: f64) -> String {
    match round_to_percent(probability) {
        0 => "under 1 in 100".into(),
        100.. => "over 99 in 100".into(),
        percent => format!("about {percent} in 100"),
    }
}

/// Such as "Age: 3 years. Model: pneumonia, for children aged 1 to 5."
pub fn describe_age_and_model(age: Option<f64>, model: &str, population: &str) -> String {
    let age = age.map_or("not given".into(), format_age);
    let separator = if population.is_empty() { "" } else { ", for " };
    format!("Age: {age}. Model: {model}{separator}{population}.")
}

/// Turns `Pleural_Thickening` into `pleural thickening`.
///
/// Case conversion is JavaScript's, here and in [`capitalise`], since Rust's would add its Unicode tables to the page.
pub fn format_label(label: &str) -> String {
    JsString::from(label.replace('_', " ")).to_lower_case().into()
}

/// Such as "a, b and c".
pub fn format_list(mut items: Vec<String>) -> String {
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// Converts the first character of `text` to upper case.
pub fn capitalise(text: &str) -> String {
    let (initial, rest) = text.split_at(text.ceil_char_boundary(1));
    String::from(JsString::from(initial).to_upper_case()) + rest
}

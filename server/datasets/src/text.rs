//! Normalises and parses manually entered text.

use icu_normalizer::ComposingNormalizerBorrowed;

const MISSING_MARKERS: [&str; 10] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", ".", "\\n"];
const FALSE_WORDS: [&str; 3] = ["no", "n", "false"];
const TRUE_WORDS: [&str; 3] = ["yes", "y", "true"];

/// Returns a key that ignores case, Unicode form (NFKC), invisible characters, repeated spaces, and the typographic
/// variants of dashes and apostrophes. Other punctuation counts, so `A+` and `A-` have different keys.
pub fn normalise_text(text: &str) -> String {
    let simplify_character = |character| match character {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' => None,
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{2018}' | '\u{2019}' => Some('\''),
        other => Some(other),
    };
    let normaliser = ComposingNormalizerBorrowed::new_nfkc();
    let simplified: String = normaliser.normalize(text).chars().filter_map(simplify_character).collect();
    let lower_case = simplified.to_lowercase();
    normaliser.normalize(&lower_case).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns [`normalise_text`] of `name` without its spaces and punctuation: `Patient ID` becomes `patientid`.
pub fn simplify_name(name: &str) -> String {
    normalise_text(name).replace(|character: char| !character.is_alphanumeric(), "")
}

/// Returns the NFC form. macOS stores file names decomposed, and a table usually names them composed.
pub(crate) fn compose_text(text: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(text).into_owned()
}

/// Whether a cell is empty, or is a marker such as `NA`.
pub fn is_missing(cell: &str) -> bool {
    MISSING_MARKERS.iter().any(|marker| cell.eq_ignore_ascii_case(marker))
}

/// Parses yes and no, y and n, true and false, and any notation of the numbers 1 and 0.
pub fn parse_boolean(text: &str) -> Option<bool> {
    let key = normalise_text(text);
    let number = key.replace(',', ".").parse::<f64>().ok();
    if number == Some(0.0) || FALSE_WORDS.contains(&key.as_str()) {
        Some(false)
    } else {
        (number == Some(1.0) || TRUE_WORDS.contains(&key.as_str())).then_some(true)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn normalise_text_merges_unicode_variants() {
        for variant in
            ["Côte-d'Or", "Co\u{302}te-d'Or", "CÔTE\u{2013}D\u{2019}OR", "\u{feff}Ｃôte-d'Or\u{a0}"]
        {
            assert_eq!(normalise_text(variant), "côte-d'or");
        }
    }

    #[test]
    fn parse_boolean_rejects_other_numbers() {
        for text in ["2", "0.5", "10", "1.01", "-1", "", "."] {
            assert_eq!(parse_boolean(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// A fitted model stores normalised categories, which are normalised again when a cell is looked up.
        #[test]
        fn normalise_text_is_idempotent(text in "[ -~\u{a0}-\u{3ff}\u{2000}-\u{2064}\u{ff01}-\u{ff5e}]{0,12}") {
            let key = normalise_text(&text);
            prop_assert_eq!(normalise_text(&key), key);
        }
    }
}

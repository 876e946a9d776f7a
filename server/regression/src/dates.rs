//! Recognises dates and times of day. They are never parsed, so the order of day and month does not matter.

use std::sync::LazyLock;

use regex_lite::Regex;

const YEAR: &str = r"(19|20)\d\d";
const MONTH_NAME: &str =
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?";

static DATE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        // 2024-01-31, 2024年1月31日
        format!(r"{YEAR}[-/.年] ?\d\d?[-/.月] ?\d\d?(\D.*)?"),
        // 31/01/2024, 1/31/24, 31. 1. 2024
        format!(r"\d\d?[-/.] ?\d\d?[-/.] ?({YEAR}|\d\d)([ ,T].*)?"),
        // 2024-01, 01/2024
        format!(r"{YEAR}[-/]\d\d?|\d\d?[-/]{YEAR}"),
        // 31 January 2024 and Wed, 31. Januar 2024, in any language
        format!(r"(\D+ )?\d\d?\D{{4,20}}{YEAR}([ ,:].*)?"),
        // 31-Jan-24, 31-Jan
        format!(r"\d\d?[- /]?{MONTH_NAME}([- /]?\d.*)?"),
        // January 31, 2024; Jan-24; 2024-Jan-31
        format!(r"(\D+ |{YEAR}[- /])?{MONTH_NAME}[- /]\d.*"),
        // 08:30, 8:30:00, 8:30 pm; but not the titre 1:40
        r"[0-2]\d:[0-5]\d|\d\d?:\d\d(:\d\d(\.\d+)?|(:\d\d)? ?[ap]m)".into(),
    ];
    Regex::new(&format!("(?i)^({})$", alternatives.join("|"))).expect("the pattern is valid")
});

pub(crate) fn is_date(cell: &str) -> bool {
    DATE_PATTERN.is_match(cell)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn is_date_accepts_common_formats() {
        for cell in [
            "2024-01-31",
            "2024-01-31T08:30:00Z",
            "2024年1月31日",
            "1/31/24",
            "31.01.2024 08:30",
            "2024-01",
            "31 janvier 2024",
            "Wednesday, January 31, 2024",
            "31-Jan-24",
            "31JAN2024",
            "Jan-24",
            "8:30 PM",
        ] {
            assert!(is_date(cell), "{cell}");
        }
    }

    #[test]
    fn is_date_rejects_other_codes() {
        for cell in ["120/80", "18-25", "1:40", "1.250.000", "May", "marker 2", "J18.9", "2000-2999"] {
            assert!(!is_date(cell), "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn is_date_rejects_numbers(number in -3000.0..3000.0f64, precision in 0..6usize) {
            let cell = format!("{number:.precision$}");
            prop_assert!(!is_date(&cell));
        }
    }
}

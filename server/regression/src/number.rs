//! Parses numbers whose decimal separator is not known in advance.

/// Larger than any measurement, and small enough that a sum of squares does not overflow.
const MAX_MAGNITUDE: f64 = 1e30;
const MINUS_SIGN: char = '\u{2212}';

/// The character before a number's fraction. The other one, or a space, may separate thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum DecimalSeparator {
    Point,
    Comma,
}

/// A cell's value under each decimal separator. `1,234` is 1234 or 1.234, and `1,23` can only be 1.23.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct NumberCandidates {
    pub with_point: Option<f64>,
    pub with_comma: Option<f64>,
}

impl NumberCandidates {
    pub fn parse(cell: &str) -> Self {
        if let Some(magnitude) = cell.strip_prefix(MINUS_SIGN) {
            return Self::parse(&format!("-{magnitude}"));
        }
        Self { with_point: parse_number(cell, '.', ','), with_comma: parse_number(cell, ',', '.') }
    }

    /// The value with a decimal point if there is one, and otherwise with a decimal comma.
    pub fn get_first(self) -> Option<f64> {
        self.with_point.or(self.with_comma)
    }
}

fn parse_number(cell: &str, decimal_separator: char, thousands_separator: char) -> Option<f64> {
    let parse_float = |text: &str| text.parse().ok().filter(|number: &f64| number.abs() < MAX_MAGNITUDE);
    let group_separators = [thousands_separator, ' ', '\u{a0}', '\u{202f}'];
    if !cell.contains(group_separators) && (decimal_separator == '.' || !cell.contains(decimal_separator)) {
        return parse_float(cell);
    }
    let (integer_part, fraction) = cell.split_once(decimal_separator).unwrap_or((cell, "0"));
    if integer_part.contains(group_separators) {
        let mut groups = integer_part.trim_start_matches(['-', '+']).split(group_separators);
        let is_first_group_valid =
            groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
        let is_three_digits =
            |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        if !(is_first_group_valid && groups.all(is_three_digits)) {
            return None;
        }
    }
    parse_float(&format!("{}.{fraction}", integer_part.replace(group_separators, "")))
}

/// Which decimal separators occur in cells that parse under only one of them.
#[derive(Clone, Copy, Default)]
pub(crate) struct SeparatorEvidence {
    has_point: bool,
    has_comma: bool,
}

impl SeparatorEvidence {
    pub fn record_cell(&mut self, cell: &str) {
        let NumberCandidates { with_point, with_comma } = NumberCandidates::parse(cell);
        self.has_point |= with_point.is_some() && with_comma.is_none();
        self.has_comma |= with_comma.is_some() && with_point.is_none();
    }

    pub fn union(self, other: Self) -> Self {
        Self { has_point: self.has_point || other.has_point, has_comma: self.has_comma || other.has_comma }
    }

    /// `None` if there is no evidence, or evidence for both.
    pub fn infer_separator(self) -> Option<DecimalSeparator> {
        let separator = if self.has_point { DecimalSeparator::Point } else { DecimalSeparator::Comma };
        (self.has_point != self.has_comma).then_some(separator)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parse_gives_two_values_only_if_a_separator_could_group_thousands() {
        let cases = [
            ("12", Some(12.0), Some(12.0)),
            ("-1e-3", Some(-0.001), Some(-0.001)),
            ("\u{2212}3", Some(-3.0), Some(-3.0)),
            ("26.97", Some(26.97), None),
            ("-26,97", None, Some(-26.97)),
            ("0,125", None, Some(0.125)),
            ("1,5E+2", None, Some(150.0)),
            ("1,250", Some(1250.0), Some(1.25)),
            ("1.250", Some(1.25), Some(1250.0)),
            ("1.250,5", None, Some(1250.5)),
            ("1 250,5", None, Some(1250.5)),
            ("1,250,000", Some(1.25e6), None),
        ];
        for (cell, with_point, with_comma) in cases {
            assert_eq!(NumberCandidates::parse(cell), NumberCandidates { with_point, with_comma }, "{cell}");
        }
    }

    #[test]
    fn parse_rejects_text_that_is_not_a_finite_number() {
        for cell in ["inf", "1e400", "1,2,3", "12.03.2020", "5 mg", "<5", ",", "0x10"] {
            assert_eq!(NumberCandidates::parse(cell).get_first(), None, "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn formatted_number_round_trips_with_either_separator(number in -1e6..1e6f64, precision in 0..8usize) {
            let text = format!("{number:.precision$}");
            prop_assert_eq!(NumberCandidates::parse(&text).with_point, text.parse().ok());
            prop_assert_eq!(NumberCandidates::parse(&text.replace('.', ",")).with_comma, text.parse().ok());
        }
    }
}

//! Parses and formats an age as a person writes it.

/// Exclusive upper bound of an age, in years.
const MAX_YEARS: f64 = 120.0;
const MONTHS_PER_YEAR: u32 = 12;
const DAYS_PER_YEAR: f64 = 365.25;
/// `1,000` has a thousands separator, so three decimal places are rejected.
const MAX_DECIMAL_PLACES: usize = 2;

/// Why a text is not an age.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgeError {
    /// The text is neither one quantity, nor whole years followed by months.
    Syntax,
    /// The months that follow the years are 12 or more.
    MonthsOutOfRange,
    /// The age is [`MAX_YEARS`] or more.
    YearsOutOfRange,
}

#[derive(Clone, Copy)]
enum Unit {
    Unspecified,
    Years,
    Months,
    Weeks,
    Days,
}

struct Quantity {
    value: f64,
    unit: Unit,
}

/// Returns the age in years. Accepts `3`, `3.5`, `3,5`, `18 months`, `6 weeks`, `10 days` and `3y 6m`.
///
/// Every character must belong to this grammar, so that digits are never joined and no unit is ignored.
pub fn parse_age(text: &str) -> Result<f64, AgeError> {
    let (first, rest) = parse_quantity(text).ok_or(AgeError::Syntax)?;
    let years = match first.unit {
        Unit::Years if !rest.is_empty() && first.value.fract() == 0.0 => {
            first.value + parse_extra_months(rest)? / f64::from(MONTHS_PER_YEAR)
        }
        _ if !rest.is_empty() => return Err(AgeError::Syntax),
        Unit::Unspecified | Unit::Years => first.value,
        Unit::Months => first.value / f64::from(MONTHS_PER_YEAR),
        Unit::Weeks => first.value * 7.0 / DAYS_PER_YEAR,
        Unit::Days => first.value / DAYS_PER_YEAR,
    };
    if years < MAX_YEARS { Ok(years) } else { Err(AgeError::YearsOutOfRange) }
}

/// Formats an age in completed years and months, such as `3 years 6 months`.
pub fn format_age(years: f64) -> String {
    // The epsilon absorbs the rounding error of `months / 12`.
    let month_count = (years * f64::from(MONTHS_PER_YEAR) + 1e-9) as u32;
    match (month_count / MONTHS_PER_YEAR, month_count % MONTHS_PER_YEAR) {
        (0, months) => format_count(months, "month"),
        (years, 0) => format_count(years, "year"),
        (years, months) => format!("{} {}", format_count(years, "year"), format_count(months, "month")),
    }
}

fn format_count(count: u32, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// Parses the months that follow whole years, with an optional `,` or `and` before them.
fn parse_extra_months(text: &str) -> Result<f64, AgeError> {
    let text = text.strip_prefix(',').or(text.strip_prefix("and")).unwrap_or(text);
    match parse_quantity(text) {
        Some((Quantity { value, unit: Unit::Months }, "")) if value < f64::from(MONTHS_PER_YEAR) => Ok(value),
        Some((Quantity { unit: Unit::Months, .. }, "")) => Err(AgeError::MonthsOutOfRange),
        _ => Err(AgeError::Syntax),
    }
}

/// Parses a number and its optional unit. Also returns the remaining text, without leading whitespace.
fn parse_quantity(text: &str) -> Option<(Quantity, &str)> {
    let (number, rest) = split_prefix(text, |character| matches!(character, '0'..='9' | '.' | ','));
    let (word, rest) = split_prefix(rest, |character| character.is_ascii_alphabetic());
    let unit = match word.to_ascii_lowercase().as_str() {
        "" => Unit::Unspecified,
        "y" | "yr" | "yrs" | "year" | "years" => Unit::Years,
        "m" | "mo" | "mos" | "month" | "months" => Unit::Months,
        "w" | "wk" | "wks" | "week" | "weeks" => Unit::Weeks,
        "d" | "day" | "days" => Unit::Days,
        _ => return None,
    };
    Some((Quantity { value: parse_decimal(number)?, unit }, rest.trim_start()))
}

/// Parses digits with an optional decimal point or comma. `f64::from_str` would add its tables to the page.
fn parse_decimal(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let denominator = (fraction.len() <= MAX_DECIMAL_PLACES).then(|| 10_u32.pow(fraction.len() as u32))?;
    Some(
        f64::from(whole.parse::<u32>().ok()?)
            + f64::from(fraction.parse::<u32>().ok()?) / f64::from(denominator),
    )
}

/// Skips whitespace, then splits `text` after the longest prefix whose characters satisfy `predicate`.
fn split_prefix(text: &str, predicate: fn(char) -> bool) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|character| !predicate(character)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn parse_age_reads_decimal_commas_and_units() {
        for (text, expected) in [
            ("3", 3.0),
            (" 3.5 ", 3.5),
            ("3,5", 3.5),
            ("18 months", 1.5),
            ("3y 6m", 3.5),
            ("3Y6M", 3.5),
            ("3 years, 6 months", 3.5),
            ("3 years and 6 months", 3.5),
            ("030M", 2.5),
            ("1461 days", 4.0),
            ("6\u{a0}weeks", 42.0 / 365.25),
        ] {
            assert_eq!(parse_age(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn parse_age_rejects_ambiguous_text() {
        for text in
            ["", "3 6", "3y 6", "-3", "1e1", "3-5", "3/12", "1,000", "3.", "3.5y 2m", "6m 3y", "3½", "٣"]
        {
            assert_eq!(parse_age(text), Err(AgeError::Syntax), "{text}");
        }
        assert_eq!(parse_age("3y 12m"), Err(AgeError::MonthsOutOfRange));
        assert_eq!(parse_age("2021"), Err(AgeError::YearsOutOfRange));
    }

    #[test]
    fn format_age_gives_completed_years_and_months() {
        assert_eq!(
            [0.05, 1.0, 1.1, 5.99].map(format_age),
            ["0 months", "1 year", "1 year 1 month", "5 years 11 months"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4096, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn years_and_months_round_trip(years in 0..120_u32, months in 0..12_u32, separator in " {0,2}") {
            let expected = f64::from(years * 12 + months) / 12.0;
            for text in [
                format!("{years}{separator}y{separator}{months}{separator}m"),
                format!("{}{separator}months", years * 12 + months),
                format_age(expected),
            ] {
                let parsed = parse_age(&text).unwrap();
                prop_assert!((parsed - expected).abs() < 1e-9, "{text} gave {parsed}");
                prop_assert_eq!(parsed as u32, years);
                prop_assert_eq!(format_age(parsed), format_age(expected));
            }
        }

        #[test]
        fn separated_digits_are_never_joined(
            first in 0..120_u32,
            separator in "[ -/:-~]{1,3}",
            second in 0..100_u32,
            suffix in "( ?(m|y|months))?",
        ) {
            let parsed = parse_age(&format!("{first}{separator}{second}{suffix}"));
            prop_assert!(!parsed.is_ok_and(|years| years >= f64::from(first + 1)));
        }

        #[test]
        fn any_text_gives_an_error_or_an_age_in_range(text in "[0-9 .,ymwd]{0,14}|\\PC{0,8}") {
            prop_assert!(!parse_age(&text).is_ok_and(|years| !(0.0..120.0).contains(&years)));
        }
    }
}

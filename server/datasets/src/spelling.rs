//! Finds values that are probably entry errors: misspellings, and rare values. Neither is ever merged.

use std::collections::BTreeMap;

/// A misspelling is at least this many times rarer than the value that it resembles.
const MIN_COUNT_RATIO: usize = 5;
/// Shorter words are codes, in which one character is significant: `Stage II` and `Stage III`.
const MIN_WORD_LENGTH: usize = 4;
const SEPARATORS: [char; 5] = [' ', '-', '_', '.', '\''];
/// A value is rare if it occurs at most this many times, and in at most `MAX_RARE_FRACTION` of the cells.
pub const MAX_RARE_COUNT: usize = 2;
/// The largest fraction of the cells that a rare value occupies.
pub const MAX_RARE_FRACTION: f64 = 0.05;

/// A value, and the more frequent one that it resembles.
#[derive(Debug, PartialEq)]
pub struct Misspelling<'a> {
    /// The probable misspelling.
    pub value: &'a str,
    /// The more frequent value.
    pub expected: &'a str,
}

/// Whether a value in `count` of `cell_count` cells is too rare to learn from.
pub fn is_rare(count: usize, cell_count: usize) -> bool {
    count <= MAX_RARE_COUNT && count as f64 <= cell_count as f64 * MAX_RARE_FRACTION
}

/// Returns the first misspelling among the keys of `counts`, which maps normalised values to their frequencies.
pub fn find_misspelling(counts: &BTreeMap<String, usize>) -> Option<Misspelling<'_>> {
    counts.iter().find_map(|(value, &count)| {
        let (expected, _) = counts.iter().find(|&(other, &other_count)| {
            let is_outnumbered = count * MIN_COUNT_RATIO <= other_count;
            other != value
                && ((count <= other_count && differs_only_in_separators(value, other))
                    || (is_outnumbered && (has_one_typo(value, other) || is_abbreviation_pair(value, other))))
        })?;
        Some(Misspelling { value, expected })
    })
}

/// A hyphen at either end is a sign, as in `AB-`, and not a separator.
fn differs_only_in_separators(first: &str, second: &str) -> bool {
    first.replace(SEPARATORS, "") == second.replace(SEPARATORS, "")
        && first.starts_with('-') == second.starts_with('-')
        && first.ends_with('-') == second.ends_with('-')
}

/// Whether the values are one edit apart (Damerau-Levenshtein), and that edit is in a word.
fn has_one_typo(first: &str, second: &str) -> bool {
    let mut word_pairs = first.split(SEPARATORS).zip(second.split(SEPARATORS));
    word_pairs
        .find(|(left, right)| left != right)
        .is_some_and(|(left, right)| is_word(left) || is_word(right))
        && strsim::osa_distance(first, second) == 1
}

/// Whether one value is a word and the other is its prefix, as in `female` and `f`.
fn is_abbreviation_pair(first: &str, second: &str) -> bool {
    let is_abbreviation =
        |prefix: &str, word: &str| is_word(word) && word.starts_with(prefix.trim_end_matches('.'));
    is_abbreviation(first, second) || is_abbreviation(second, first)
}

fn is_word(text: &str) -> bool {
    text.chars().count() >= MIN_WORD_LENGTH && text.chars().all(char::is_alphabetic)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_counts(rare: &str, frequent: &str) -> BTreeMap<String, usize> {
        BTreeMap::from([(rare.into(), 1), (frequent.into(), 50)])
    }

    #[test]
    fn find_misspelling_reports_typos_abbreviations_and_separators() {
        for (value, expected) in [
            ("femal", "female"),
            ("mael", "male"),
            ("f", "female"),
            ("female", "f"),
            ("zurich", "zürich"),
            ("non smoker", "non-smoker"),
            ("east.", "east"),
            ("former smokr", "former smoker"),
        ] {
            assert_eq!(
                find_misspelling(&create_counts(value, expected)),
                Some(Misspelling { value, expected })
            );
        }
    }

    #[test]
    fn find_misspelling_accepts_distinct_codes() {
        for (rare, frequent) in [
            ("stage iii", "stage ii"),
            ("ward b", "ward a"),
            ("ab-", "ab+"),
            ("ab", "a"),
            ("male", "female"),
            ("class1", "class2"),
            ("10", "1"),
            ("hypotension", "hypertension"),
        ] {
            assert_eq!(find_misspelling(&create_counts(rare, frequent)), None, "{rare}");
        }
    }
}

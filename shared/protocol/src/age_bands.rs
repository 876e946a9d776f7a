//! Bounds what a server learns about a patient's age from the model that a client uses.

use crate::Error;

const ADULT_AGE: u16 = 18;
/// The minimum width, in years, of an age group that starts below [`ADULT_AGE`].
const MIN_CHILD_GROUP_YEARS: u16 = 4;
/// The minimum width, in years, of any other age group.
const MIN_ADULT_GROUP_YEARS: u16 = 15;

/// Checks that `age_bands`, each a model's inclusive range of completed years, reveal only a broad age group.
///
/// The ends of all bands partition the ages into groups, and a server can distinguish the groups by which model is used,
/// or by none being used. So overlaps and gaps count too: the bands 1-40 and 1-41 single out the age 41. The group
/// that starts at birth may be of any width, since infants are a population of their own.
pub fn check_age_bands(age_bands: &[[u8; 2]]) -> Result<(), Error> {
    let starts_group = |age: &u16| {
        age_bands.iter().any(|&[min_age, max_age]| [u16::from(min_age), u16::from(max_age) + 1].contains(age))
    };
    let mut previous_start = None;
    for start in (1..=u16::from(u8::MAX) + 1).filter(starts_group) {
        if let Some(min_age) = previous_start.replace(start) {
            let min_years = if min_age < ADULT_AGE { MIN_CHILD_GROUP_YEARS } else { MIN_ADULT_GROUP_YEARS };
            if start - min_age < min_years {
                return Err(Error::AgeBandsTooNarrow { min_age, max_age: start - 1, min_years });
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clinical_age_groups_are_accepted() {
        assert_eq!(check_age_bands(&[[0, 0], [1, 5], [1, 5], [6, 17], [18, 64], [18, 120]]), Ok(()));
    }

    #[test]
    fn a_model_for_one_year_is_rejected() {
        let expected = Error::AgeBandsTooNarrow { min_age: 3, max_age: 3, min_years: 4 };
        assert_eq!(check_age_bands(&[[3, 3]]), Err(expected));
    }

    #[test]
    fn wide_bands_that_single_out_an_age_by_overlap_or_gap_are_rejected() {
        let expected = Err(Error::AgeBandsTooNarrow { min_age: 41, max_age: 41, min_years: 15 });
        assert_eq!(check_age_bands(&[[1, 40], [1, 41]]), expected);
        assert_eq!(check_age_bands(&[[1, 40], [42, 255]]), expected);
    }

    #[test]
    fn a_band_for_each_decade_is_rejected() {
        assert!(check_age_bands(&[[20, 29], [30, 39], [40, 49]]).is_err());
    }
}

//! Reads the patient's age and the projection.

use dicom_core::Tag;
use dicom_dictionary_std::tags;

use super::data_set::DataSet;
use crate::metadata::{DicomMetadata, Projection};

const DAYS_PER_YEAR: f64 = 365.25;
const MAX_AGE_YEARS: f64 = 120.0;

pub(super) fn read_metadata(data_set: &DataSet) -> DicomMetadata {
    let projection = match data_set.get_text(tags::VIEW_POSITION).to_ascii_uppercase().as_bytes() {
        [b'A', b'P', ..] | [b'P', b'A', ..] => Projection::Frontal,
        // RLD and LLD (lateral decubitus) are omitted: they are frontal views of a patient who lies on one side.
        b"LL" | b"RL" | b"LLO" | b"RLO" | [b'L', b'A', b'T', ..] => Projection::Other,
        _ => Projection::Unknown,
    };
    // An age of 0 may be a placeholder or an infant's, so it is accepted and the user can override it.
    let is_plausible = |age: &f64| (0.0..MAX_AGE_YEARS).contains(age);
    let age = read_patient_age(data_set)
        .filter(is_plausible)
        .or_else(|| compute_age_from_dates(data_set).filter(is_plausible));
    DicomMetadata { age, projection }
}

/// Converts PatientAge to years: `018M` is 1.5.
fn read_patient_age(data_set: &DataSet) -> Option<f64> {
    let text = data_set.get_text(tags::PATIENT_AGE).to_ascii_uppercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let units_per_year = match &text[digits.len()..] {
        "D" => DAYS_PER_YEAR,
        "W" => DAYS_PER_YEAR / 7.0,
        "M" => 12.0,
        "Y" | "" => 1.0,
        _ => return None,
    };
    Some(f64::from(digits.parse::<u16>().ok()?) / units_per_year)
}

fn compute_age_from_dates(data_set: &DataSet) -> Option<f64> {
    let study_day = [tags::STUDY_DATE, tags::ACQUISITION_DATE, tags::CONTENT_DATE]
        .into_iter()
        .find_map(|tag| read_day_number(data_set, tag))?;
    let birth_day = read_day_number(data_set, tags::PATIENT_BIRTH_DATE)?;
    Some(f64::from(study_day - birth_day) / (12.0 * 31.0))
}

/// Converts a `YYYYMMDD` element to a day number in a calendar of 31-day months.
///
/// That preserves the order of dates, and makes an age a whole number exactly on the birthday. Dates up to
/// 19000101, a common placeholder, give `None`.
fn read_day_number(data_set: &DataSet, tag: Tag) -> Option<i32> {
    let date: i32 = data_set.get_text(tag).replace(['.', '-'], "").parse().ok()?;
    (19_000_102..30_000_000)
        .contains(&date)
        .then(|| (date / 10_000 * 12 + date / 100 % 100) * 31 + date % 100)
}

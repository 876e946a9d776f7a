//! The patient's age on the page: the typed one, the image's own, and which of them applies.

use crate::age_text::{AgeError, format_age, parse_age};

/// The state of the age field.
#[derive(Default)]
pub struct PatientAge {
    /// The field's text. While this is `None`, the field shows `file_age`.
    typed_text: Option<String>,
    /// The age in years that came with the current image.
    file_age: Option<f64>,
    /// Whether the person chose the typed age over a contradicting `file_age`.
    overrides_file: bool,
    /// Whether `typed_text` was used for the current image, and so is dropped with it.
    is_bound_to_image: bool,
}

/// The age that applies, in years, or why none does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AgeStatus {
    Missing,
    Invalid(AgeError),
    Mismatch { typed_age: f64, file_age: f64 },
    Typed(f64),
    FromFile(f64),
}

impl PatientAge {
    pub fn get_status(&self) -> AgeStatus {
        let Some(text) = self.typed_text.as_deref().filter(|text| !text.trim().is_empty()) else {
            return self.file_age.map_or(AgeStatus::Missing, AgeStatus::FromFile);
        };
        match (parse_age(text), self.file_age) {
            (Err(error), _) => AgeStatus::Invalid(error),
            (Ok(typed_age), Some(file_age))
                if !self.overrides_file && typed_age.floor() != file_age.floor() =>
            {
                AgeStatus::Mismatch { typed_age, file_age }
            }
            (Ok(typed_age), _) => AgeStatus::Typed(typed_age),
        }
    }

    pub fn get_years(&self) -> Option<f64> {
        match self.get_status() {
            AgeStatus::Typed(years) | AgeStatus::FromFile(years) => Some(years),
            _ => None,
        }
    }

    pub fn get_field_text(&self) -> String {
        self.typed_text.clone().or(self.file_age.map(format_age)).unwrap_or_default()
    }

    pub fn overrides_file(&self) -> bool {
        self.overrides_file
    }

    /// Text that is typed over an image's own age is a correction for that image alone.
    pub fn set_typed_text(&mut self, text: String) {
        self.typed_text = Some(text);
        self.overrides_file = false;
        self.is_bound_to_image = self.file_age.is_some();
    }

    /// Resolves a mismatch in favour of the typed age.
    pub fn use_typed_age(&mut self) {
        self.overrides_file = true;
        self.bind_to_image();
    }

    /// Resolves a mismatch in favour of the image's own age.
    pub fn use_file_age(&mut self) {
        *self = Self { file_age: self.file_age, ..Self::default() };
    }

    /// Marks the typed age as used for the current image. The next image may be another patient's.
    pub fn bind_to_image(&mut self) {
        self.is_bound_to_image = true;
    }

    /// Switches to an image whose own age is `file_age`, or to no image. Keeps a typed age that no image has used.
    pub fn replace_image(&mut self, file_age: Option<f64>) {
        let typed_text = self.typed_text.take().filter(|text| !self.is_bound_to_image && !text.is_empty());
        *self = Self { typed_text, file_age, ..Self::default() };
    }
}

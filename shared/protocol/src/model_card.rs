//! The model card (Mitchell et al., "Model Cards for Model Reporting", 2019): intended use, limitations and metrics.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A model card. Any part may be empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Card))]
pub struct ModelCard {
    /// What the model does.
    pub summary: String,
    /// Whose images it was trained on, such as "children aged 1 to 5".
    pub population: String,
    /// Their least and greatest age, in completed years. Clients refuse anyone else.
    #[serde(rename = "ages")]
    pub age_range: Option<[u8; 2]>,
    /// The data's source and licence.
    #[serde(rename = "credit")]
    pub attribution: String,
    /// Where it should not be trusted.
    #[serde(rename = "limits")]
    pub limitations: String,
    /// How it did on a test split, label by label.
    #[serde(rename = "measured")]
    pub test_metrics: Vec<LabelMetrics>,
    /// What its training promises the people in its data, if anything.
    pub privacy: Option<PrivacyGuarantee>,
}

impl ModelCard {
    /// Whether `age`, in years, is within the age range. A card with no range includes every age.
    pub fn includes_age(&self, age: f64) -> bool {
        self.age_range
            .is_none_or(|[min_age, max_age]| (f64::from(min_age)..f64::from(max_age) + 1.0).contains(&age))
    }

    /// The `population` or, if that is empty, the age range in words.
    pub fn describe_population(&self) -> String {
        match self.age_range {
            Some([min_age, max_age]) if self.population.is_empty() => {
                format!("people aged {min_age} to {max_age}")
            }
            _ => self.population.clone(),
        }
    }
}

/// Differential privacy: adding or removing one unit changes the chance of any set of models by at most a factor of
/// `exp(epsilon)`, plus `delta`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Privacy))]
pub struct PrivacyGuarantee {
    pub epsilon: f64,
    pub delta: f64,
    pub unit: PrivacyUnit,
}

impl fmt::Display for PrivacyGuarantee {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "epsilon {} and delta {:e} for each {}", self.epsilon, self.delta, self.unit.as_str())
    }
}

/// What a guarantee hides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum PrivacyUnit {
    /// All of one person's images.
    Patient,
    /// One image.
    Image,
}

impl PrivacyUnit {
    /// The unit's name, as JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Patient => "patient",
            Self::Image => "image",
        }
    }
}

/// One label's record on a test split.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Measured))]
pub struct LabelMetrics {
    /// Images that have the label.
    #[serde(rename = "with")]
    pub positive_count: u32,
    /// Those of them that did not get it.
    #[serde(rename = "missed")]
    pub false_negatives: u32,
    /// Images that do not have it.
    #[serde(rename = "without")]
    pub negative_count: u32,
    /// Those of them that got it.
    #[serde(rename = "false_alarms")]
    pub false_positives: u32,
    /// The area under the ROC curve: 0.5 is chance.
    pub auc: Option<f64>,
}

impl LabelMetrics {
    /// The number of images in the test split.
    pub fn get_image_count(&self) -> u64 {
        u64::from(self.positive_count) + u64::from(self.negative_count)
    }

    /// The fraction of those images that have the label.
    pub fn get_prevalence(&self) -> f64 {
        f64::from(self.positive_count) / self.get_image_count().max(1) as f64
    }
}

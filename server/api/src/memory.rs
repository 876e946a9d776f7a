//! Divides the memory cap of the process between keys, request bodies and cohorts.

use serde::Serialize;
use veilray_engine::PartialKeys;

use crate::served_model::ServedModel;
use crate::settings::Settings;
use crate::start_error::StartError;

const MB: usize = 1_000_000;
const DEFAULT_CAP_BYTES: usize = 5000 * MB;
/// The executable, its precomputed tables and its connections' buffers.
const BASE_BYTES: usize = 200 * MB;
/// The working memory of one compute thread, in addition to one key set.
const THREAD_BYTES: usize = 80 * MB;
/// The allocator's overhead, as a fraction of the memory in use.
const ALLOCATOR_OVERHEAD: f64 = 0.3;
/// Cohort evaluations take at most the unreserved memory divided by this.
const COHORT_MEMORY_DIVISOR: usize = 3;
const MIN_BODY_BYTES: usize = 128 * MB;

/// The memory limits of a server.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct MemoryPlan {
    /// The whole process.
    #[serde(rename = "cap")]
    pub cap_bytes: usize,
    /// Clients' keys and tables.
    #[serde(rename = "keys")]
    pub key_bytes: usize,
    /// The limit for all tables together. It leaves half of `key_bytes`, and at least one key set, to models.
    #[serde(skip)]
    pub total_table_bytes: usize,
    /// The limit for one table.
    #[serde(rename = "table")]
    pub max_table_bytes: usize,
    /// Request bodies that are arriving or queued.
    #[serde(rename = "bodies")]
    pub body_bytes: usize,
    /// Cohorts' batches, from their first byte to their answer. A model whose batch needs more has no cohort mode.
    #[serde(rename = "cohorts")]
    pub cohort_bytes: usize,
    #[serde(skip)]
    pub(crate) cohort_slots: CohortSlots,
}

/// How many cohort batches may be in memory at once.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CohortSlots {
    /// Batches that are arriving, waiting or being evaluated. It exceeds `evaluation_count`.
    pub upload_count: usize,
    pub evaluation_count: usize,
    pub size: BatchSize,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BatchSize {
    pub query_bytes: usize,
    pub ciphertext_bytes: usize,
}

impl BatchSize {
    fn from_cohort(cohort: &ServedModel) -> Self {
        Self {
            query_bytes: cohort.manifest.schema().get_max_query_message_bytes(),
            ciphertext_bytes: cohort.ciphertext_bytes,
        }
    }

    fn get_total_bytes(self) -> usize {
        self.query_bytes + self.ciphertext_bytes
    }
}

impl CohortSlots {
    /// Sizes the slots for as many of `sizes` as fit, smallest first.
    ///
    /// Evaluations take at most `evaluation_bytes`. With one more upload slot, all take at most `max_bytes`.
    fn new(mut sizes: Vec<BatchSize>, evaluation_bytes: usize, max_bytes: usize) -> Self {
        sizes.sort_by_key(|size| size.get_total_bytes());
        sizes.into_iter().fold(Self::default(), |slots, next| {
            let size = BatchSize {
                query_bytes: next.query_bytes.max(slots.size.query_bytes),
                ciphertext_bytes: next.ciphertext_bytes.max(slots.size.ciphertext_bytes),
            };
            let budget = evaluation_bytes.min(max_bytes.saturating_sub(size.query_bytes));
            match (budget / size.get_total_bytes()).min(rayon::current_num_threads()) {
                0 => slots,
                evaluation_count => Self { upload_count: evaluation_count + 1, evaluation_count, size },
            }
        })
    }

    pub fn can_hold(&self, cohort: &ServedModel) -> bool {
        let size = BatchSize::from_cohort(cohort);
        size.query_bytes <= self.size.query_bytes && size.ciphertext_bytes <= self.size.ciphertext_bytes
    }

    fn get_total_bytes(&self) -> usize {
        self.upload_count * self.size.query_bytes + self.evaluation_count * self.size.ciphertext_bytes
    }
}

impl MemoryPlan {
    /// Reserves every model's weights and every thread's working memory. The remainder is for cohorts and keys.
    pub(crate) fn new<'a>(
        models: impl Iterator<Item = &'a ServedModel> + Clone,
        settings: &Settings,
    ) -> Result<Self, StartError> {
        let find_max =
            |get_bytes: fn(&ServedModel) -> usize| models.clone().map(get_bytes).max().unwrap_or(0);
        let key_set_bytes = find_max(|model| PartialKeys::get_memory_bytes(model.manifest.schema()));
        let body_bytes = MIN_BODY_BYTES.max(4 * find_max(ServedModel::get_max_body_bytes));
        let weight_bytes: usize = models.clone().map(|model| model.weight_bytes).sum();
        let compute_bytes = rayon::current_num_threads() * (key_set_bytes + THREAD_BYTES);
        let fixed_bytes = BASE_BYTES + body_bytes + weight_bytes + compute_bytes;

        let preferred_bytes = settings.max_key_bytes.unwrap_or(2 * key_set_bytes).saturating_add(fixed_bytes);
        let cap_bytes =
            settings.max_memory_bytes.unwrap_or(DEFAULT_CAP_BYTES.max(add_overhead(preferred_bytes)));
        let unreserved_bytes = remove_overhead(cap_bytes).saturating_sub(fixed_bytes);

        let batch_sizes = models.filter_map(|model| model.cohort.as_deref()).map(BatchSize::from_cohort);
        let cohort_slots = CohortSlots::new(
            batch_sizes.collect(),
            unreserved_bytes / COHORT_MEMORY_DIVISOR,
            unreserved_bytes.saturating_sub(settings.max_key_bytes.unwrap_or(key_set_bytes)),
        );
        let cohort_bytes = cohort_slots.get_total_bytes();

        let key_bytes = settings.max_key_bytes.unwrap_or(usize::MAX).min(unreserved_bytes - cohort_bytes);
        if key_bytes < key_set_bytes {
            return Err(StartError::Memory {
                required_mb: add_overhead(fixed_bytes + key_set_bytes).div_ceil(MB),
                key_set_mb: key_set_bytes.div_ceil(MB),
            });
        }
        let total_table_bytes = (key_bytes / 2).min(key_bytes - key_set_bytes);
        let max_table_bytes = settings.max_table_bytes.min(total_table_bytes);
        Ok(Self {
            cap_bytes,
            key_bytes,
            total_table_bytes,
            max_table_bytes,
            body_bytes,
            cohort_bytes,
            cohort_slots,
        })
    }
}

fn add_overhead(bytes: usize) -> usize {
    (bytes as f64 * (1.0 + ALLOCATOR_OVERHEAD)) as usize
}

/// Rounds up, so that it returns at least the argument of [`add_overhead`].
fn remove_overhead(bytes: usize) -> usize {
    (bytes as f64 / (1.0 + ALLOCATOR_OVERHEAD)) as usize + 1
}

//! Logistic regression on an encrypted table. Both sides derive the whole plan from the table's shape.
//!
//! The matrix-vector product uses the hybrid diagonal method (Juvekar et al., "GAZELLE", 2018). The weights fill one
//! ciphertext, and a *block* of rows fills a few. Ciphertext `k` of a block is the generalised diagonal that
//! multiplies the weights rotated left by `k`. With 8 slots, 4 rows `a` to `d` and 4 columns, a block takes two:
//!
//! ```text
//! weights        w0 w1 w0 w1 | w2 w3 w2 w3
//! ciphertext 0   a0 b1 c0 d1 | a2 b3 c2 d3
//! ciphertext 1   a1 b0 c1 d2 | a3 b2 c3 d0
//! ```
//!
//! Summing the products, and then a rotate-and-sum over the groups between the bars, leaves each row's margin in
//! each of its slots.

use std::sync::Arc;

use veilray_ckks::{Context, KeySpec, KeySwitchKind};

use crate::error::check_limit;
use crate::message_schema::AnswerLayout;
use crate::{
    CiphertextSpec, Digest, Error, FORMAT_VERSION, MessageKind, MessageSchema, ModelName, PARAMETER_SETS,
    ParameterSet, RequiredKey, WireKeySpec,
};

/// The maximum number of columns, including the intercept.
pub const MAX_COLUMN_COUNT: usize = 2048;
/// The maximum number of cells, after the rows and the columns are padded.
pub const MAX_CELL_COUNT: usize = 1 << 25;
/// The number of slots in a ciphertext, which is the maximum number of rows in a block.
pub const SLOT_COUNT: usize = 4096;
/// [`SIGMOID_COEFFICIENTS`] approximate the sigmoid for margins up to this magnitude.
pub const SIGMOID_RANGE: f64 = 6.0;
/// The minimax quintic for the sigmoid, constant term first. It keeps increasing beyond [`SIGMOID_RANGE`], so the
/// gradient there reduces the margin.
pub const SIGMOID_COEFFICIENTS: [f64; 6] = [0.5, 2.18448e-01, 0.0, -7.83265e-03, 0.0, 1.15617e-04];
/// Nesterov's momentum is this over [`MOMENTUM_DENOMINATOR`]. Multiplying by an integer consumes no level.
pub const MOMENTUM_NUMERATOR: f64 = 4.0;
/// See [`MOMENTUM_NUMERATOR`].
pub const MOMENTUM_DENOMINATOR: f64 = 5.0;

const MAX_CIPHERTEXTS_PER_CHUNK: usize = 16;

static PARAMETER_SET: &ParameterSet = &PARAMETER_SETS[0];

/// What a server computes on a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    /// Each query is one step of Nesterov's accelerated gradient descent.
    ///
    /// A query holds the lookahead weights, their L2 decay factors and the current weights. Its answer holds the
    /// next weights and the next lookahead, each value as the mean of its slots.
    Fit,
    /// A query holds weights, and its answer holds each row's margin. The table is one block.
    Score,
}

/// The job's kind and the table's padded dimensions, which are all that a server learns of a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TableShape {
    job_kind: JobKind,
    row_count: usize,
    column_count: usize,
}

/// The position of a cell in a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct CellIndex {
    pub row: usize,
    pub column: usize,
}

impl TableShape {
    /// The smallest shape with at least `row_count` rows and `column_count` columns.
    pub fn padded_for(job_kind: JobKind, row_count: usize, column_count: usize) -> Result<Self, Error> {
        check_limit("columns", column_count, MAX_COLUMN_COUNT)?;
        let column_count = column_count.next_power_of_two();
        let max_row_count = match job_kind {
            JobKind::Fit => MAX_CELL_COUNT / column_count,
            JobKind::Score => SLOT_COUNT,
        };
        check_limit("rows", row_count, max_row_count)?;
        let row_count = if row_count > SLOT_COUNT {
            row_count.next_multiple_of(SLOT_COUNT)
        } else {
            row_count.next_power_of_two().max(SLOT_COUNT / column_count)
        };
        Ok(Self { job_kind, row_count, column_count })
    }

    /// The inverse of [`Self::to_model_name`]. Returns `None` unless `name` is that of a padded shape.
    pub fn from_name(name: &str) -> Option<Self> {
        let (kind_name, dimensions) = name.split_once('~')?;
        let (row_count, column_count) = dimensions.split_once('x')?;
        let job_kind = if kind_name == "fit" { JobKind::Fit } else { JobKind::Score };
        let shape = Self::padded_for(job_kind, row_count.parse().ok()?, column_count.parse().ok()?).ok()?;
        (shape.to_model_name().to_string() == name).then_some(shape)
    }

    /// The name that replaces a model's in the job's URLs, such as `fit~1024x16`.
    pub fn to_model_name(self) -> ModelName {
        let kind_name = match self.job_kind {
            JobKind::Fit => "fit",
            JobKind::Score => "score",
        };
        ModelName::new_reserved(kind_name, &format!("{}x{}", self.row_count, self.column_count))
    }

    /// What the server computes.
    pub fn job_kind(self) -> JobKind {
        self.job_kind
    }

    /// The number of rows, including padding.
    pub fn row_count(self) -> usize {
        self.row_count
    }

    /// The number of columns, including padding.
    pub fn column_count(self) -> usize {
        self.column_count
    }

    /// The number of rows in a block.
    pub fn get_rows_per_block(self) -> usize {
        self.row_count.min(SLOT_COUNT)
    }

    /// The number of ciphertexts, or diagonals, in a block.
    pub fn get_ciphertexts_per_block(self) -> usize {
        self.get_rows_per_block() * self.column_count / SLOT_COUNT
    }

    /// The number of ciphertexts in the table.
    pub fn get_ciphertext_count(self) -> usize {
        self.row_count * self.column_count / SLOT_COUNT
    }

    /// The number of messages in which the table is uploaded.
    pub fn chunk_count(self) -> usize {
        self.get_ciphertext_count() / self.get_ciphertexts_per_block().min(MAX_CIPHERTEXTS_PER_CHUNK)
    }

    /// The column whose weight is in `slot`, which wraps around at [`SLOT_COUNT`].
    pub fn get_weight_column(self, slot: usize) -> usize {
        let columns_per_group = self.get_ciphertexts_per_block();
        let group_index = slot % SLOT_COUNT / self.get_rows_per_block();
        group_index * columns_per_group + slot % columns_per_group
    }

    /// The cell in `slot` of the table's ciphertext at `ciphertext_index`.
    pub fn get_cell_index(self, ciphertext_index: usize, slot: usize) -> CellIndex {
        let block_index = ciphertext_index / self.get_ciphertexts_per_block();
        let diagonal_index = ciphertext_index % self.get_ciphertexts_per_block();
        CellIndex {
            row: block_index * self.get_rows_per_block() + slot % self.get_rows_per_block(),
            column: self.get_weight_column(slot + diagonal_index),
        }
    }

    /// The level at which the table and the weights are encrypted.
    pub fn get_input_level(self) -> usize {
        match self.job_kind {
            JobKind::Fit => 6,
            JobKind::Score => 2,
        }
    }

    /// The key that rotates the weights left by one slot, for the next diagonal. No rescale follows to divide its
    /// noise, so each digit is one prime.
    pub fn rotate_left_key(self) -> KeySpec {
        KeySpec { digit_width: 1, ..build_key_spec(KeySwitchKind::Rotation(1), self.get_input_level()) }
    }

    /// The key that rotates a partial gradient right by one slot.
    pub fn rotate_right_key(self) -> KeySpec {
        build_key_spec(KeySwitchKind::Rotation(SLOT_COUNT - 1), 2)
    }

    /// The keys of the rotate-and-sum over the groups of a block, in order of increasing step.
    pub fn rotate_and_sum_keys(self) -> impl Iterator<Item = KeySpec> {
        (self.get_rows_per_block().ilog2()..SLOT_COUNT.ilog2()).map(move |log_step| {
            build_key_spec(KeySwitchKind::Rotation(1 << log_step), self.get_input_level())
        })
    }

    /// The relinearisation key for `level`.
    pub fn relinearisation_key(self, level: usize) -> KeySpec {
        build_key_spec(KeySwitchKind::Relinearisation, level)
    }

    fn list_key_specs(self) -> Vec<KeySpec> {
        let mut specs: Vec<_> =
            (2..=self.get_input_level()).map(|level| self.relinearisation_key(level)).collect();
        specs.extend(self.rotate_and_sum_keys());
        if self.get_ciphertexts_per_block() > 1 {
            specs.push(self.rotate_left_key());
            if self.job_kind == JobKind::Fit {
                specs.push(self.rotate_right_key());
            }
        }
        specs
    }
}

fn build_key_spec(kind: KeySwitchKind, level: usize) -> KeySpec {
    KeySpec { kind, level, special_prime_count: if level > 3 { 1 } else { 2 }, digit_width: 2 }
}

/// The message schemas of one regression job.
pub struct RegressionPlan {
    /// The table's padded shape.
    pub shape: TableShape,
    /// The schema of one chunk of the table, which is encoded as a query.
    pub chunk_schema: MessageSchema,
    /// The schema of the evaluation keys, the queries and the answers.
    pub query_schema: Arc<MessageSchema>,
}

impl RegressionPlan {
    /// Derives the plan for `shape`. Every scale follows from the scales of the cells and of the answer.
    pub fn new(shape: TableShape) -> Self {
        let get_prime = |index: usize| f64::from(PARAMETER_SET.primes[index]);
        let is_fit = shape.job_kind == JobKind::Fit;
        let cell_scale = 2f64.powi(if is_fit { 25 } else { 23 });
        let answer = AnswerLayout {
            ciphertext_count: if is_fit { 2 } else { 1 },
            scale: 2f64.powi(if is_fit { 24 } else { 22 }),
            period: SLOT_COUNT,
            is_lwe: false,
        };
        let level = shape.get_input_level();
        let query_specs = if is_fit {
            // At this scale, the powers of a margin keep a scale of about one prime.
            let lookahead_scale = get_prime(5) * get_prime(4) / SIGMOID_RANGE / cell_scale;
            vec![
                CiphertextSpec { level, scale: lookahead_scale },
                CiphertextSpec { level: 2, scale: answer.scale * get_prime(1) / lookahead_scale },
                CiphertextSpec { level: 1, scale: answer.scale },
            ]
        } else {
            vec![CiphertextSpec { level, scale: answer.scale * get_prime(1) / cell_scale }]
        };
        let chunk_specs = vec![
            CiphertextSpec { level, scale: cell_scale };
            shape.get_ciphertext_count() / shape.chunk_count()
        ];
        let build_schema = |query_specs: Vec<CiphertextSpec>| MessageSchema {
            digest: compute_binding_digest(shape, &query_specs, answer),
            parameter_set: PARAMETER_SET,
            required_keys: shape.list_key_specs().into_iter().map(RequiredKey::KeySwitching).collect(),
            query_specs,
            allows_full_ciphertexts: false,
            answer,
        };
        Self {
            shape,
            chunk_schema: build_schema(chunk_specs),
            query_schema: build_schema(query_specs).into(),
        }
    }

    /// The parameter set's precomputed tables.
    pub fn context(&self) -> &'static Context {
        self.query_schema.context()
    }
}

/// The digest that binds a job's messages to its plan.
///
/// Format version 1 defines it as the checksum of a manifest message that has the job's keys and ciphertexts, and a
/// constant in every field that describes an image model. That message is never sent or parsed, and this function
/// is the only definition of its bytes. Changing one makes clients and servers reject each other's messages.
fn compute_binding_digest(shape: TableShape, query_specs: &[CiphertextSpec], answer: AnswerLayout) -> Digest {
    /// Height 1, width 1, grey, standardised, not trimmed, no backbone; then the multi-label task.
    const INPUT_AND_TASK: [u8; 7] = [1, 1, 0, 0, 0, 0, 2];
    /// The seven empty fields of a model card; then no out-of-distribution detector.
    const CARD_AND_DETECTOR: [u8; 8] = [0; 8];
    const COHORT_MODE: u8 = 1;

    let output_count = answer.ciphertext_count;
    let name_digest = Digest::hash_bytes(shape.to_model_name().to_string().as_bytes());
    let labels: Vec<String> = (0..output_count).map(|index| index.to_string()).collect();
    let thresholds = vec![0.5f64; output_count];
    let keys: Vec<WireKeySpec> = shape.list_key_specs().into_iter().map(Into::into).collect();
    let query: Vec<_> = query_specs.iter().map(|spec| (spec.level, spec.scale, vec![0u32])).collect();
    let output_slots: Vec<usize> = (0..output_count).collect();
    let fields = (
        (PARAMETER_SET.name, name_digest),
        (INPUT_AND_TASK, labels, thresholds, CARD_AND_DETECTOR),
        (keys, query),
        (answer.scale, answer.period, output_slots),
        (COHORT_MODE, vec![0f64; output_count]),
    );
    MessageKind::Manifest.encode_message_at_version(FORMAT_VERSION, &fields).digest
}

//! Cohort batching: groups a stream of inputs into queries, and returns the outcomes in input order.
//!
//! What is sent depends on the inputs and on whether requests were answered, and never on an answer's contents.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use veilray_protocol::Problem;

use crate::Prediction;

/// A model's cohort sizes are not requested until this many of its inputs wait, since a scorer may have to compile
/// a plan to compute them.
const MIN_COHORT_PROBE_COUNT: usize = 32;
/// Inputs are scored, in full batches or not, once this many entries wait for their outcomes.
const MAX_ENTRY_COUNT: usize = 50_000;
/// Nothing more is sent after this many single queries in a row got no answer. The transport has retried each.
const MAX_UNANSWERED_COUNT: usize = 2;

/// One input's prediction, or why it has none.
pub type Outcome = Result<Prediction, Problem>;

/// Scores inputs under one of several models, which it knows by index.
pub trait Scorer {
    /// The numbers of inputs that are worth one cohort query, if any are. It sends no request.
    fn get_cohort_sizes(&self, model_index: usize) -> Option<RangeInclusive<usize>>;

    /// Scores one input, or a number within the cohort sizes.
    ///
    /// It fails as a whole only if no answer came. A corrupt answer, or one that fails its check, is an outcome.
    fn score_inputs(
        &self,
        model_index: usize,
        inputs: &[Vec<f32>],
    ) -> impl Future<Output = Result<Vec<Outcome>, Problem>>;
}

/// The inputs that wait for a query, and the outcomes that wait for earlier ones. `Tag` identifies an entry.
///
/// After each push, call [`Self::next_outcome`] until it returns `None`. After the last, [`Self::close`] it first.
pub struct BatchQueue<Tag> {
    entries: VecDeque<Entry<Tag>>,
    /// The sequence number of the first entry.
    first_sequence: usize,
    model_queues: Vec<ModelQueue>,
    is_closed: bool,
    unanswered_count: usize,
    fatal_error: Option<Problem>,
}

struct Entry<Tag> {
    tag: Tag,
    outcome: Option<Outcome>,
}

/// One model's waiting inputs, the oldest first.
#[derive(Default)]
struct ModelQueue {
    sequences: VecDeque<usize>,
    inputs: VecDeque<Vec<f32>>,
    batching: Batching,
}

#[derive(Default, PartialEq)]
enum Batching {
    #[default]
    Undecided,
    Cohorts(RangeInclusive<usize>),
    SingleQueries,
}

impl ModelQueue {
    fn is_full(&self) -> bool {
        let capacity = match &self.batching {
            Batching::Undecided => MIN_COHORT_PROBE_COUNT,
            Batching::Cohorts(sizes) => *sizes.end(),
            Batching::SingleQueries => 1,
        };
        self.inputs.len() >= capacity
    }

    fn get_batch_size(&self) -> usize {
        match &self.batching {
            Batching::Cohorts(sizes) if self.inputs.len() >= *sizes.start() => {
                self.inputs.len().min(*sizes.end())
            }
            _ => 1,
        }
    }
}

impl<Tag> BatchQueue<Tag> {
    /// An empty queue for a scorer of `model_count` models.
    pub fn new(model_count: usize) -> Self {
        Self {
            entries: VecDeque::new(),
            first_sequence: 0,
            model_queues: std::iter::repeat_with(ModelQueue::default).take(model_count).collect(),
            is_closed: false,
            unanswered_count: 0,
            fatal_error: None,
        }
    }

    /// Adds an input for the model at `model_index`.
    pub fn push_input(&mut self, tag: Tag, model_index: usize, input: Vec<f32>) {
        self.model_queues[model_index].sequences.push_back(self.first_sequence + self.entries.len());
        self.model_queues[model_index].inputs.push_back(input);
        self.entries.push_back(Entry { tag, outcome: None });
    }

    /// Adds an entry that has no input, to be reported in input order.
    pub fn push_failure(&mut self, tag: Tag, problem: Problem) {
        self.entries.push_back(Entry { tag, outcome: Some(Err(problem)) });
    }

    /// States that no entry follows, so that batches need not be full.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Why the queue has stopped sending, if it has. Every input that is left gets this as its outcome.
    pub fn get_fatal_error(&self) -> Option<&Problem> {
        self.fatal_error.as_ref()
    }

    /// Scores what is due, and returns the oldest entry's outcome. `None` means that it needs more entries.
    pub async fn next_outcome(&mut self, scorer: &impl Scorer) -> Option<(Tag, Outcome)> {
        while self.entries.front()?.outcome.is_none() {
            let model_index = self.find_due_model()?;
            self.advance_model_queue(scorer, model_index).await;
        }
        let Entry { tag, outcome } = self.entries.pop_front()?;
        self.first_sequence += 1;
        Some((tag, outcome?))
    }

    fn find_due_model(&self) -> Option<usize> {
        let must_drain =
            self.is_closed || self.fatal_error.is_some() || self.entries.len() >= MAX_ENTRY_COUNT;
        let holds_oldest_entry = |queue: &ModelQueue| queue.sequences.front() == Some(&self.first_sequence);
        self.model_queues
            .iter()
            .position(|queue| queue.is_full() || (must_drain && holds_oldest_entry(queue)))
    }

    async fn advance_model_queue(&mut self, scorer: &impl Scorer, model_index: usize) {
        let queue = &mut self.model_queues[model_index];
        if queue.batching == Batching::Undecided && queue.is_full() {
            queue.batching =
                scorer.get_cohort_sizes(model_index).map_or(Batching::SingleQueries, Batching::Cohorts);
            return;
        }
        let batch_size = if self.fatal_error.is_some() { 1 } else { queue.get_batch_size() };
        let result = match &self.fatal_error {
            Some(problem) => Err(problem.clone()),
            None => scorer.score_inputs(model_index, &queue.inputs.make_contiguous()[..batch_size]).await,
        };
        let outcomes = match result {
            Ok(outcomes) => {
                self.unanswered_count = 0;
                outcomes
            }
            // A link that is too slow for a cohort's query, or a server without the memory for it, may take single ones.
            Err(_) if batch_size > 1 => {
                queue.batching = Batching::SingleQueries;
                return;
            }
            Err(problem) => {
                self.unanswered_count += 1;
                self.fatal_error = (self.unanswered_count >= MAX_UNANSWERED_COUNT).then(|| problem.clone());
                vec![Err(problem)]
            }
        };
        assert_eq!(outcomes.len(), batch_size, "a scorer returns an outcome for each input");
        queue.inputs.drain(..batch_size);
        for (sequence, outcome) in queue.sequences.drain(..batch_size).zip(outcomes) {
            self.entries[sequence - self.first_sequence].outcome = Some(outcome);
        }
    }
}

//! The batching state machine, against a scorer that records its queries.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use pollster::block_on;
use proptest::prelude::*;
use veilray_client::{BatchQueue, Outcome, Prediction, Scorer};
use veilray_protocol::{ErrorCode, OutputSpec, Problem, Task};

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Answer,
    FailChecks,
    DropCohorts,
    DropAll,
}

/// Model 0 takes cohorts of 40 to 100 inputs, and model 1 takes none. A result's logit is its input.
struct MockScorer {
    behaviour: Behaviour,
    query_sizes: RefCell<Vec<usize>>,
}

impl Scorer for MockScorer {
    fn get_cohort_sizes(&self, model_index: usize) -> Option<RangeInclusive<usize>> {
        (model_index == 0).then_some(40..=100)
    }

    async fn score_inputs(&self, _: usize, inputs: &[Vec<f32>]) -> Result<Vec<Outcome>, Problem> {
        self.query_sizes.borrow_mut().push(inputs.len());
        let spec = OutputSpec { task: Task::MultiLabel, labels: vec!["a".into()], thresholds: vec![0.5] };
        match self.behaviour {
            Behaviour::DropAll => Err(Problem::new(ErrorCode::Network, "")),
            Behaviour::DropCohorts if inputs.len() > 1 => Err(Problem::new(ErrorCode::TooSlow, "")),
            Behaviour::FailChecks => Ok(vec![Err(Problem::new(ErrorCode::CheckFailed, "")); inputs.len()]),
            _ => Ok(inputs
                .iter()
                .map(|input| Ok(Prediction::from_logits(&spec, vec![input[0].into()])))
                .collect()),
        }
    }
}

struct Run {
    /// Each entry's logit or error code, in the order of their return.
    outcomes: Vec<Result<f64, ErrorCode>>,
    query_sizes: Vec<usize>,
}

/// Runs an entry for each of `model_indices`. Its input is its index; `None` is an unreadable file.
fn run_queue(behaviour: Behaviour, model_indices: &[Option<usize>]) -> Run {
    let scorer = MockScorer { behaviour, query_sizes: RefCell::default() };
    let mut queue = BatchQueue::new(2);
    let mut outcomes = Vec::new();
    for index in 0..=model_indices.len() {
        match model_indices.get(index) {
            Some(&Some(model_index)) => queue.push_input(index, model_index, vec![index as f32]),
            Some(None) => queue.push_failure(index, Problem::new(ErrorCode::UnreadableFile, "")),
            None => queue.close(),
        }
        while let Some((tag, outcome)) = block_on(queue.next_outcome(&scorer)) {
            assert_eq!(tag, outcomes.len());
            outcomes.push(outcome.map(|prediction| prediction.logits[0]).map_err(|problem| problem.code));
        }
    }
    Run { outcomes, query_sizes: scorer.query_sizes.into_inner() }
}

#[test]
fn full_batches_are_cohorts_and_a_small_remainder_is_single_queries() {
    assert_eq!(run_queue(Behaviour::Answer, &[Some(0); 202]).query_sizes, [100, 100, 1, 1]);
    assert_eq!(run_queue(Behaviour::Answer, &[Some(0); 140]).query_sizes, [100, 40]);
}

#[test]
fn an_unanswered_cohort_falls_back_to_single_queries() {
    let run = run_queue(Behaviour::DropCohorts, &[Some(0); 250]);
    assert_eq!(run.query_sizes, [&[100][..], &[1; 250]].concat());
    assert!(run.outcomes.iter().all(Result::is_ok));
}

#[test]
fn an_unreachable_server_is_sent_two_single_queries_and_every_input_fails() {
    let run = run_queue(Behaviour::DropAll, &[Some(0); 250]);
    assert_eq!(run.query_sizes, [100, 1, 1]);
    assert_eq!(run.outcomes, vec![Err(ErrorCode::Network); 250]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn each_entry_gets_its_own_outcome_in_order(
        model_indices in prop::collection::vec(prop::option::weighted(0.9, 0..2usize), 0..600),
    ) {
        let expected: Vec<_> = (0..model_indices.len())
            .map(|index| model_indices[index].map(|_| index as f64).ok_or(ErrorCode::UnreadableFile))
            .collect();
        prop_assert_eq!(run_queue(Behaviour::Answer, &model_indices).outcomes, expected);
    }

    #[test]
    fn failed_checks_change_no_query(
        model_indices in prop::collection::vec(prop::option::weighted(0.9, 0..2usize), 0..600),
    ) {
        let expected = run_queue(Behaviour::Answer, &model_indices).query_sizes;
        prop_assert_eq!(run_queue(Behaviour::FailChecks, &model_indices).query_sizes, expected);
    }
}

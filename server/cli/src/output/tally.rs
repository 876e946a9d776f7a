//! Counts the outcomes of a run's inputs, and decides its exit status.

use std::process::ExitCode;

use veilray_protocol::Problem;
use veilray_sdk::{Error, Failure};

use super::errors::add_flag_hint;

/// The exit status of a run that finished, but rejected some inputs.
const SOME_REJECTED_STATUS: u8 = 3;

/// Why an input has no result.
pub enum RowFailure {
    /// The input is at fault, and would fail again.
    Rejected(Problem),
    /// The run is at fault, as when the server gives no answer.
    Unfinished(Problem),
}

impl RowFailure {
    /// Converts the SDK's `failure`, whose error `describe_error` turns into a code and a message.
    pub fn new(failure: Failure, describe_error: impl FnOnce(Error) -> Problem) -> Self {
        match failure {
            Failure::Rejected(error) => Self::Rejected(describe_error(error)),
            Failure::Unfinished(error) => Self::Unfinished(describe_error(error)),
        }
    }

    /// The failure of an input that is at fault.
    pub fn from_rejection(error: impl Into<anyhow::Error>) -> Self {
        Self::Rejected(add_flag_hint(&error.into()))
    }

    pub fn get_problem(&self) -> &Problem {
        let (Self::Rejected(problem) | Self::Unfinished(problem)) = self;
        problem
    }
}

#[derive(Default)]
pub struct Tally {
    pub success_count: usize,
    pub rejected_count: usize,
    pub unfinished_count: usize,
    pub skipped_count: usize,
}

impl Tally {
    pub fn record_result<T>(&mut self, result: &Result<T, RowFailure>) {
        match result {
            Ok(_) => self.success_count += 1,
            Err(RowFailure::Rejected(_)) => self.rejected_count += 1,
            Err(RowFailure::Unfinished(_)) => self.unfinished_count += 1,
        }
    }

    /// Prints the counts on standard error, with `success_verb` such as "scored", and returns the exit status.
    pub fn print_summary(&self, success_verb: &str) -> ExitCode {
        let Self { success_count, rejected_count, unfinished_count, skipped_count } = *self;
        eprintln!("{success_count} {success_verb}, {rejected_count} rejected, {skipped_count} skipped.");
        if unfinished_count > 0 {
            eprintln!(
                "error: {unfinished_count} more got no usable answer; to go on, run the command again, and give \
                 its --csv or --json output to --resume"
            );
            ExitCode::FAILURE
        } else if rejected_count > 0 {
            ExitCode::from(SOME_REJECTED_STATUS)
        } else {
            ExitCode::SUCCESS
        }
    }
}

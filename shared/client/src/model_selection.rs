//! Chooses a model by the patient's age.

use veilray_protocol::{Description, ModelSummary};

use crate::Error;

/// Removes the models that need a backbone, and sorts the rest with the best first: the one with the largest input.
pub fn rank_models(models: &mut Vec<ModelSummary>) {
    rank_by_description(models, |model| &model.description);
}

/// The best of `ranked_models`, from [`rank_models`], whose stated ages include `age`.
pub fn select_model(ranked_models: &[ModelSummary], age: f64) -> Option<&ModelSummary> {
    ranked_models.iter().find(|model| states_age(&model.description, age))
}

/// The models that are the best for some age, the best first. Fails if no model states ages.
pub fn list_candidates<M>(mut models: Vec<M>, describe: fn(&M) -> &Description) -> Result<Vec<M>, Error> {
    rank_by_description(&mut models, describe);
    let mut is_age_taken = [false; 256];
    models.retain(|model| {
        let mut is_best = false;
        for (is_taken, age) in is_age_taken.iter_mut().zip(0..=u8::MAX) {
            is_best |= states_age(describe(model), age.into()) && !std::mem::replace(is_taken, true);
        }
        is_best
    });
    if models.is_empty() { Err(Error::NoModelWithAges) } else { Ok(models) }
}

/// The index of the first of `candidates` that is for a patient of `age`. A model that states ages needs one.
pub fn select_candidate(candidates: &[&Description], age: Option<f64>) -> Result<usize, Error> {
    let is_suitable = |candidate: &&Description| {
        candidate.card.ages.is_none() || age.is_some_and(|age| candidate.card.admits(age))
    };
    candidates.iter().position(is_suitable).ok_or_else(|| {
        let populations: Vec<String> =
            candidates.iter().map(|candidate| candidate.card.population()).collect();
        let population = populations.join(" or ");
        match age {
            Some(age) => Error::OutsidePopulation { age, population },
            None => Error::AgeRequired { population },
        }
    })
}

fn states_age(description: &Description, age: f64) -> bool {
    description.card.ages.is_some() && description.card.admits(age)
}

fn rank_by_description<M>(models: &mut Vec<M>, describe: fn(&M) -> &Description) {
    // A stable insertion sort: the list is short, and `sort_by_key` would add 1.5 kB to each WebAssembly module.
    for model in std::mem::take(models).into_iter().filter(|model| describe(model).input.backbone.is_none()) {
        let input_size = describe(&model).input.values();
        let index = models.partition_point(|other| describe(other).input.values() >= input_size);
        models.insert(index, model);
    }
}

#[cfg(test)]
mod tests {
    use veilray_protocol::Task;

    use super::*;

    fn describe_model(side: usize, ages: Option<[u8; 2]>) -> Description {
        let mut description = Description::without_images(Task::MultiLabel, vec!["a".into()], vec![0.5]);
        description.input.width = side;
        description.card.ages = ages;
        description
    }

    #[test]
    fn candidates_are_the_largest_model_of_each_age_group() {
        let small_child = describe_model(28, Some([1, 5]));
        let large_child = describe_model(128, Some([1, 5]));
        let adult = describe_model(64, Some([18, 120]));
        let models = vec![small_child, adult.clone(), describe_model(224, None), large_child.clone()];
        assert_eq!(list_candidates(models, |model| model), Ok(vec![large_child, adult]));
    }

    #[test]
    fn a_model_with_ages_needs_an_age_within_them() {
        let child = describe_model(28, Some([1, 5]));
        let adult = describe_model(64, Some([18, 120]));
        let select = |age| select_candidate(&[&child, &adult], age).map_err(|error| error.code().to_owned());
        assert_eq!(select(Some(5.99)), Ok(0));
        assert_eq!(select(Some(18.0)), Ok(1));
        assert_eq!(select(Some(6.0)), Err("outside_population".into()));
        assert_eq!(select(None), Err("age_required".into()));
    }

    #[test]
    fn a_model_without_ages_needs_no_age() {
        assert_eq!(select_candidate(&[&describe_model(28, None)], None), Ok(0));
    }
}

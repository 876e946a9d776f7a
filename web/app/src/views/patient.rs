//! The patient's age, and the choice of model.

use veilray_protocol::{ErrorCode, ModelSummary};
use web_sys::HtmlSelectElement;
use yew::prelude::*;

use super::callbacks::create_listener;
use super::{age, notices};
use crate::formatting::{format_list, format_megabytes};
use crate::message::{Dispatch, Message};
use crate::model_selection::ModelSelection;
use crate::state::PageState;

pub fn render_section(state: &PageState, heading_ref: NodeRef, dispatch: &Dispatch) -> Html {
    let models = &state.models;
    let is_connected = state.connection.has_model_list;
    let has_patient_models = !is_connected || models.iter_patient_models().next().is_some();
    html! {
        <section class="card patient">
            <h2 ref={heading_ref} tabindex="-1">{ if has_patient_models { "Whose X-ray is it?" } else { "The model" } }</h2>
            if has_patient_models {
                { age::render_field(&models.age, dispatch) }
            }
            if !is_connected && state.get_failure().is_none() {
                <p class="note" role="status">{ "Connecting to the server…" }</p>
            } else if models.iter_eligible_models().next().is_some() {
                <fieldset>
                    <legend>{ "Model" }</legend>
                    { for models.iter_eligible_models().enumerate().map(|(index, model)| render_model_option(state, model, index > 0, dispatch)) }
                </fieldset>
            } else if models.age.get_years().is_some() && is_connected && models.get_selected_model().is_none() {
                { render_no_eligible_model(models) }
            }
            if models.iter_research_models().next().is_some() {
                { render_research_models(models, has_patient_models, dispatch) }
            }
        </section>
    }
}

fn render_model_option(
    state: &PageState,
    model: &ModelSummary,
    is_lightweight: bool,
    dispatch: &Dispatch,
) -> Html {
    let name = model.name.clone();
    let card = &model.metadata.card;
    html! {
        <label class="choice" key={name.to_string()}>
            <input type="radio" name="model" value={name.to_string()} checked={state.models.get_selected_model() == Some(model)}
                onchange={create_listener(dispatch, move || Message::SelectModel(Some(name.clone())))} />
            <span>
                <strong>{ model.name.to_string() }{ if is_lightweight { ": light, for a slow connection" } else { "" } }</strong>
                <small>{ format!("{} For {}. Uploads {}.", card.summary, card.describe_population(), format_megabytes(state.get_upload_bytes(model))) }</small>
            </span>
        </label>
    }
}

fn render_no_eligible_model(models: &ModelSelection) -> Html {
    // Sorted and deduplicated by insertion, since `sort` would add its code to the page.
    let mut populations = Vec::new();
    for model in models.iter_patient_models() {
        let population = model.metadata.card.describe_population();
        if let Err(index) = populations.binary_search(&population) {
            populations.insert(index, population);
        }
    }
    let explanation = format!(
        "Its models learned only from {}, and would mislead about anyone else.",
        format_list(populations)
    );
    notices::render_rejection(
        &ErrorCode::OutsidePopulation,
        "There is no model for this age",
        &explanation,
        Html::default(),
    )
}

fn render_research_models(models: &ModelSelection, is_collapsed: bool, dispatch: &Dispatch) -> Html {
    let on_change = dispatch.reform(|event: Event| {
        Message::SelectModel(event.target_unchecked_into::<HtmlSelectElement>().value().parse().ok())
    });
    let render_option = |model: &ModelSummary| html! { <option selected={models.get_selected_model() == Some(model)}>{ model.name.to_string() }</option> };
    let select = html! {
        <label class="field">
            { "Research model" }
            <select onchange={on_change}>
                if is_collapsed {
                    <option value="" selected={!models.iter_research_models().any(|model| models.get_selected_model() == Some(model))}>{ "None" }</option>
                }
                { for models.iter_research_models().map(render_option) }
            </select>
        </label>
    };
    if !is_collapsed {
        return select;
    }
    html! {
        <details>
            <summary>{ "For researchers" }</summary>
            <p class="note">{ "These models state no ages, and may score a picture of any kind." }</p>
            { select }
        </details>
    }
}

//! What changes the flow's state.

use std::time::Duration;

use veilray_client::{Prediction, Progress};
use veilray_imaging::Framing;
use veilray_package::{Command, Event, Look, Parcel};
use veilray_protocol::{ModelName, ModelSummary, Problem};
use web_sys::{Blob, HtmlElement};
use yew::prelude::*;

use crate::connection::Connection;
use crate::host::{Host, Outcome, Task};
use crate::offer::Offer;
use crate::patient_age::PatientAge;
use crate::state::{Candidate, Chosen, Files, Job, Pixels, Seen, Stage};
use crate::timeline::Timeline;
use crate::views;

const TICK: Duration = Duration::from_millis(200);
/// The sample is an average of children aged 1 to 5.
const SAMPLE_AGE: f64 = 3.0;

#[derive(Properties, PartialEq)]
pub struct Props {
    pub host: Host,
}

#[derive(Default)]
pub struct Page {
    pub offer: Offer,
    pub connection: Connection,
    pub files: Files,
    pub chosen: Option<Chosen>,
    pub job: Option<Job>,
    /// Why `attempt` failed.
    failure: Option<Problem>,
    attempt: Attempt,
    /// The models whose keys the server has been sent.
    keys_sent: Vec<ModelName>,
    /// The heading of whatever has just appeared.
    pub focus: NodeRef,
    focus_due: bool,
    /// Making the chosen model's keys.
    background: Option<Task>,
    /// For the next picture, in place of its own.
    sample_age: Option<f64>,
    wants_sample: bool,
    ticking: bool,
}

/// The last thing begun that could fail, which is all that "Try again" may repeat.
#[derive(Default)]
enum Attempt {
    #[default]
    Sample,
    Open(Vec<(String, Blob)>),
    Look,
    Send,
    /// Never repeated: a server can make it fail for one diagnosis, and would read that from the retry.
    Decrypt,
}

/// What the page offers after a failure.
#[derive(Clone, Copy, PartialEq)]
pub enum Recovery {
    Retry,
    /// A file that was read and rejected will be rejected again.
    ChooseOtherFile,
    /// The answer gave no result. The person has the same options as after a result.
    StartAgain,
}

#[allow(clippy::large_enum_variant, reason = "a message is handled at once, and never stored")]
pub enum Message {
    Models(Outcome<Vec<ModelSummary>>),
    Token(String),
    ManifestLoaded(Outcome<()>),
    ModuleFailed,
    TypeAge(String),
    UseTypedAge,
    UseFileAge,
    Pick(Option<ModelName>),
    WantSample,
    Sample(Blob),
    Open(Vec<(String, Blob)>),
    Event((Event, Parcel)),
    Gathered(Outcome<()>),
    Choose(u64),
    Frame(Framing),
    Looked(Outcome<Look>),
    Send,
    Tick,
    Answered(Outcome<Prediction>),
    Cancel,
    StopReading,
    Retry,
    Clear,
    Fail(Problem),
}

impl Component for Page {
    type Message = Message;
    type Properties = Props;

    fn create(context: &Context<Self>) -> Self {
        let models = context.props().host.clone().models();
        context.link().send_future(async { Message::Models(models.await) });
        let page = Self::default();
        page.preload_modules(context);
        page
    }

    fn update(&mut self, context: &Context<Self>, message: Message) -> bool {
        let host = &context.props().host;
        if let Err(problem) = self.obey(context, message) {
            self.fail_attempt(host, problem);
        }
        let is_sending = matches!(self.job, Some(Job { stage: Stage::Running(_), .. }));
        if self.connection.needs_manifests() && !is_sending {
            let on_end = context.link().callback(Message::ManifestLoaded);
            self.connection.load_manifests(host, self.offer.list_selectable_models(), on_end);
        }
        true
    }

    fn view(&self, context: &Context<Self>) -> Html {
        views::page(self, &context.link().callback(std::convert::identity))
    }

    fn rendered(&mut self, _: &Context<Self>, _: bool) {
        if let Some(heading) = self.focus.cast::<HtmlElement>().filter(|_| self.focus_due) {
            self.focus_due = false;
            // A file may finish loading between two keystrokes, and moving the focus then would turn 40 into 4.
            let is_typing_age = heading.matches(".scan:has([name=age]:focus) *").unwrap_or_default();
            if !is_typing_age {
                drop(heading.focus());
            }
        }
    }
}

impl Page {
    /// The failure to show, if any.
    pub fn get_failure(&self) -> Option<(&Problem, Recovery)> {
        match (&self.failure, &self.connection.failure) {
            _ if self.job.is_some() => None,
            (Some(problem), _) if matches!(self.attempt, Attempt::Decrypt) => {
                Some((problem, Recovery::StartAgain))
            }
            (_, Some(problem)) => Some((problem, Recovery::Retry)),
            (Some(problem), None) => {
                let is_transient =
                    ["network", "worker_stopped", "unreadable_file"].contains(&problem.code.as_str());
                let can_retry = is_transient || !matches!(self.attempt, Attempt::Open(_));
                Some((problem, if can_retry { Recovery::Retry } else { Recovery::ChooseOtherFile }))
            }
            (None, None) => None,
        }
    }

    /// What sending a picture to that model would upload.
    pub fn upload_bytes(&self, model: &ModelSummary) -> usize {
        model.query_bytes.saturating_add(if self.keys_sent.contains(&model.name) {
            0
        } else {
            model.key_bytes
        })
    }

    fn obey(&mut self, context: &Context<Self>, message: Message) -> Result<(), Problem> {
        let (host, link) = (&context.props().host, context.link());
        match message {
            Message::Models(outcome) => {
                if let Err(problem) = outcome.and_then(|(models, _)| self.set_models(context, models)) {
                    self.fail_connection(host, problem);
                }
            }
            Message::ManifestLoaded(outcome) => self.handle_manifest(context, outcome),
            Message::ModuleFailed => {
                self.fail_connection(host, Problem::new("network", "a part of this page did not load"));
            }
            Message::Token(token) => {
                host.set_token(&token);
                self.retry(context);
            }
            Message::TypeAge(text) => {
                self.offer.age.set_typed_text(text);
                self.refresh(context);
            }
            Message::UseTypedAge => {
                self.offer.age.use_typed_age();
                self.focus_due = true;
                self.refresh(context);
            }
            Message::UseFileAge => {
                self.offer.age.use_file_age();
                self.focus_due = true;
                self.refresh(context);
            }
            Message::Pick(model) => {
                self.pick_model(model);
                self.refresh(context);
            }
            Message::WantSample => {
                self.clear();
                (self.attempt, self.wants_sample) = (Attempt::Sample, true);
                let missing = |_| Message::Fail(Problem::new("network", "the sample could not be fetched"));
                let host = host.clone();
                link.send_future(async move { host.sample().await.map_or_else(missing, Message::Sample) });
            }
            Message::Sample(_) | Message::Fail(_) if !self.wants_sample => {}
            Message::Sample(file) => {
                self.open(context, vec![("The sample, which is no one's X-ray".into(), file)]);
                self.sample_age = Some(SAMPLE_AGE);
            }
            Message::Open(files) => self.open(context, files),
            Message::Event((event, parcel)) => self.hear(host, event, &parcel),
            Message::Gathered(outcome) => self.gathered(context, outcome)?,
            Message::Choose(id) => self.choose(context, id),
            Message::Frame(framing) => {
                self.focus_due = self.chosen.iter().any(|chosen| {
                    chosen
                        .seen
                        .iter()
                        .any(|seen| seen.mend.is_some_and(|mend| chosen.framing.then(mend) == framing))
                });
                self.chosen.iter_mut().for_each(|chosen| chosen.framing = framing);
                self.refresh(context);
            }
            Message::Looked(outcome) => self.looked(host, outcome)?,
            Message::Send => self.send(context),
            Message::Tick => self.tick(context),
            Message::Answered(outcome) => self.answered(host, outcome?.0),
            Message::Cancel => (self.job, self.focus_due) = (None, true),
            Message::StopReading => (self.files.reading, self.focus_due) = (None, true),
            Message::Retry => self.retry(context),
            Message::Clear => {
                self.clear();
                self.offer.age = PatientAge::default();
                self.pick_model(None);
                self.focus_due = true;
            }
            Message::Fail(problem) => return Err(problem),
        }
        Ok(())
    }

    fn fail_attempt(&mut self, host: &Host, problem: Problem) {
        match self.job.take() {
            Some(job) if job.timeline.has_answer() => self.attempt = Attempt::Decrypt,
            // The server may have lost the keys.
            Some(_) => self.keys_sent.clear(),
            None => {}
        }
        if problem.code == "worker_stopped" {
            self.keys_sent.clear();
            self.connection.invalidate_manifests();
        }
        host.tell("error", &problem);
        self.failure = Some(problem);
        self.focus_due = true;
    }

    fn fail_connection(&mut self, host: &Host, problem: Problem) {
        host.tell("error", &problem);
        self.connection.failure.get_or_insert(problem);
        self.focus_due |= self.job.is_none();
    }

    /// Downloads every module that some file or some age could need.
    fn preload_modules(&self, context: &Context<Self>) {
        let comparison = self.offer.has_verdict_only_model().then_some("comparison");
        for name in ["decoders", "sample"].into_iter().chain(comparison) {
            let host = context.props().host.clone();
            context.link().send_future_batch(async move {
                host.load_module(name).await.err().map(|_| Message::ModuleFailed)
            });
        }
    }

    fn handle_manifest(&mut self, context: &Context<Self>, outcome: Outcome<()>) {
        let host = &context.props().host;
        let on_end = context.link().callback(Message::ManifestLoaded);
        if let Err(problem) = self.connection.continue_loading(host, outcome, on_end) {
            self.fail_connection(host, problem);
        } else if self.connection.has_manifests() && self.job.is_none() && self.failure.is_none() {
            self.start_preview(context);
        }
    }

    fn pick_model(&mut self, model: Option<ModelName>) {
        let previous_models = self.offer.list_selectable_models();
        self.offer.picked = model;
        if self.offer.list_selectable_models() != previous_models {
            self.connection.invalidate_manifests();
        }
    }

    fn set_models(&mut self, context: &Context<Self>, mut models: Vec<ModelSummary>) -> Result<(), Problem> {
        let only = context.props().host.model();
        models.retain(|model| only.as_ref().is_none_or(|only| *only == model.name.to_string()));
        if models.is_empty() {
            return Err(Problem::new(
                "unknown_model",
                "this server does not have the model that this page asks for",
            ));
        }
        self.offer.set_models(models);
        self.connection.has_model_list = true;
        self.preload_modules(context);
        Ok(())
    }

    fn clear(&mut self) {
        (self.files, self.chosen, self.job, self.sample_age, self.wants_sample, self.attempt) =
            Default::default();
        self.failure = None;
        self.offer.age.replace_image(None);
    }

    fn open(&mut self, context: &Context<Self>, files: Vec<(String, Blob)>) {
        self.clear();
        self.attempt = Attempt::Open(files.clone());
        let ((paths, files), link): ((_, Vec<_>), _) = (files.into_iter().unzip(), context.link());
        let (on_event, on_end) = (link.callback(Message::Event), link.callback(Message::Gathered));
        self.files.reading =
            Some(context.props().host.start(&Command::Gather { paths }, files, on_event, on_end));
    }

    fn hear(&mut self, host: &Host, event: Event, parcel: &Parcel) {
        match (event, &mut self.job) {
            (Event::Found(found), _) => {
                let thumbnail = Pixels { width: found.thumbnail_width, bytes: parcel.attachment(0) };
                let pictures = &mut self.files.pictures;
                let place =
                    pictures.partition_point(|other| other.found.notes.projection <= found.notes.projection);
                pictures.insert(place, Candidate { found, thumbnail, file: parcel.attachment(1) });
            }
            (Event::Unreadable { name, problem }, _) => self.files.unreadable.push((name, problem)),
            (Event::Progress(progress), Some(job)) => {
                host.tell("progress", &progress);
                job.timeline.note(progress);
                if matches!(progress, Progress::Evaluating { .. })
                    && !self.keys_sent.contains(&job.model.name)
                {
                    self.keys_sent.push(job.model.name.clone());
                }
            }
            (Event::Sending { side }, Some(job)) => {
                job.ciphertext = Some(Pixels { width: side, bytes: parcel.attachment(0) })
            }
            // Only the model list has test figures, and they do not describe a plan that has since changed.
            (Event::Answered { plan_digest, description }, Some(job))
                if plan_digest != job.model.plan_digest =>
            {
                job.model.description = *description;
                job.model.description.card.measured.clear();
            }
            _ => {}
        }
    }

    fn gathered(&mut self, context: &Context<Self>, outcome: Outcome<()>) -> Result<(), Problem> {
        self.files.reading = None;
        outcome?;
        let is_only_file = |name: &str| matches!(&self.attempt, Attempt::Open(files) if files.len() == 1 && files[0].0 == name);
        match (&self.files.pictures[..], &self.files.unreadable[..]) {
            ([only], []) if self.chosen.is_none() => self.choose(context, only.found.id),
            ([], [(name, _)]) if is_only_file(name) => return Err(self.files.unreadable.remove(0).1),
            ([], [.., (_, last)]) if last.code == "network" => return Err(last.clone()),
            ([], _) => {
                return Err(Problem::new(
                    "not_an_image",
                    "no picture that can be read was among those files",
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn choose(&mut self, context: &Context<Self>, id: u64) {
        let Some(candidate) = self.files.pictures.iter().find(|candidate| candidate.found.id == id).cloned()
        else {
            return;
        };
        self.offer.age.replace_image(self.sample_age.or(candidate.found.notes.age));
        self.chosen = Some(Chosen { candidate, framing: Framing::default(), looking: None, seen: None });
        self.focus_due = true;
        self.refresh(context);
    }

    /// After any change to the person, the model or the picture: no result may outlive what it was for.
    fn refresh(&mut self, context: &Context<Self>) {
        self.job = None;
        self.failure = None;
        self.start_preview(context);
    }

    /// Previews the image and prepares the keys. It names no model whose manifest the worker might have to request.
    fn start_preview(&mut self, context: &Context<Self>) {
        let host = &context.props().host;
        let model =
            self.offer.chosen().filter(|_| self.connection.has_manifests()).map(|model| model.name.clone());
        if let Some(chosen) = &mut self.chosen {
            let (look, file) = (
                Command::Look { model: model.clone(), image: chosen.image(&self.offer.age) },
                chosen.candidate.file.clone(),
            );
            self.attempt = Attempt::Look;
            chosen.looking =
                Some(host.start(&look, [file], Callback::noop(), context.link().callback(Message::Looked)));
        }
        if let Some(model) = model {
            // If this fails, so will sending, which says why.
            self.background =
                Some(host.start::<()>(&Command::Prepare { model }, [], Callback::noop(), Callback::noop()));
        }
    }

    fn looked(&mut self, host: &Host, outcome: Outcome<Look>) -> Result<(), Problem> {
        let Some(chosen) = &mut self.chosen else { return Ok(()) };
        (chosen.looking, chosen.seen) = (None, None);
        let (Look { widths, refusal, mend }, parcel) = outcome?;
        let pixels =
            |index: usize| widths.get(index).map(|&width| Pixels { width, bytes: parcel.attachment(index) });
        refusal.iter().for_each(|problem| host.tell("error", problem));
        chosen.seen = pixels(0).map(|whole| Seen { whole, input: pixels(1), refusal, mend });
        Ok(())
    }

    fn send(&mut self, context: &Context<Self>) {
        let (Some(model), Some(chosen)) = (self.offer.chosen().cloned(), &self.chosen) else { return };
        let command =
            Command::Classify { model: Some(model.name.clone()), image: chosen.image(&self.offer.age) };
        let (on_event, on_end) =
            (context.link().callback(Message::Event), context.link().callback(Message::Answered));
        let task = context.props().host.start(&command, [chosen.candidate.file.clone()], on_event, on_end);
        self.job =
            Some(Job { model, timeline: Timeline::start(), ciphertext: None, stage: Stage::Running(task) });
        (self.failure, self.background, self.attempt, self.focus_due) = (None, None, Attempt::Send, true);
        self.offer.age.bind_to_image();
        // The worker drops a manifest when the server reports that it has lost the keys.
        self.connection.invalidate_manifests();
        if !self.ticking {
            self.tick(context);
        }
    }

    fn tick(&mut self, context: &Context<Self>) {
        self.ticking = false;
        if let Some(Job { timeline, stage: Stage::Running(_), .. }) = &mut self.job {
            timeline.tick();
            self.ticking = true;
            context.link().send_future(async {
                yew::platform::time::sleep(TICK).await;
                Message::Tick
            });
        }
    }

    fn answered(&mut self, host: &Host, prediction: Prediction) {
        let Some(job) = &mut self.job else { return };
        host.tell("result", &prediction);
        job.timeline.finish();
        (job.stage, self.focus_due) = (Stage::Done(prediction.into()), true);
    }

    fn retry(&mut self, context: &Context<Self>) {
        self.focus_due = true;
        if self.connection.failure.take().is_some() {
            self.reconnect(context);
        }
        if self.failure.is_none() {
            return;
        }
        match &mut self.attempt {
            Attempt::Sample => context.link().send_message(Message::WantSample),
            Attempt::Open(files) => {
                let files = std::mem::take(files);
                self.open(context, files);
            }
            Attempt::Look => self.refresh(context),
            Attempt::Send => self.send(context),
            Attempt::Decrypt => {}
        }
    }

    fn reconnect(&mut self, context: &Context<Self>) {
        context.props().host.retry_failed_modules();
        self.preload_modules(context);
        self.connection.invalidate_manifests();
        if !self.connection.has_model_list {
            let on_end = context.link().callback(Message::Models);
            self.connection.list_task =
                Some(context.props().host.start(&Command::Models, [], Callback::noop(), on_end));
        }
    }
}

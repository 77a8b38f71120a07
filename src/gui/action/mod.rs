//! Every change that the window can make to itself. Each family is carried out in a file of its own.

mod compare;
mod data;
mod files;
mod generate;
mod import;
mod inspect;
mod models;
mod network;
mod news;
mod queue;
mod runs;
mod view;

pub use self::compare::{Annotation, CompareAction, Export};
pub use self::data::{DataAction, DataWork, Finding, Purpose};
pub use self::files::FileAction;
pub use self::generate::GenerateAction;
pub use self::import::ImportAction;
pub use self::inspect::{Answer, InspectAction, Inspector};
pub use self::models::ModelAction;
pub use self::network::NetworkAction;
pub use self::news::News;
pub use self::queue::QueueAction;
pub use self::runs::RunAction;
pub use self::view::ViewAction;
use super::Window;
use super::model::preferences::{ChartOptions, Tab};
use crate::diag::Place;

pub enum Action {
    File(FileAction),
    Run(RunAction),
    Queue(QueueAction),
    Compare(CompareAction),
    Data(DataAction),
    Import(ImportAction),
    Model(ModelAction),
    View(ViewAction),
    Editor(EditorAction),
    Network(NetworkAction),
    Charts(ChartOptions),
    Inspect(InspectAction),
    Generate(GenerateAction),
    News(News),
    /// Closes the window, after asking about unsaved edits.
    Quit,
    /// Closes it without asking, once the run in progress has its checkpoint.
    CloseWindow,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EditorAction {
    Complete,
    ToggleComment,
    NextProblem,
    Reveal(Place),
}

macro_rules! families {
    ($($variant:ident($family:ty)),+) => {
        $(impl From<$family> for Action {
            fn from(action: $family) -> Self {
                Self::$variant(action)
            }
        })+
    };
}
families!(Queue(QueueAction), Network(NetworkAction));
families!(Data(DataAction), Import(ImportAction), Inspect(InspectAction));
families!(Compare(CompareAction));
families!(Model(ModelAction), Generate(GenerateAction));
families!(File(FileAction), Run(RunAction), View(ViewAction), Editor(EditorAction), Charts(ChartOptions), News(News));

impl Window {
    pub(super) fn apply(&mut self, action: Action) {
        match action {
            Action::File(action) => self.apply_file(action),
            Action::Run(action) => self.apply_run(action),
            Action::Compare(action) => self.apply_compare(action),
            Action::Data(action) => self.apply_data(action),
            Action::Import(action) => self.apply_import(action),
            Action::Model(action) => self.apply_model(action),
            Action::Queue(action) => self.apply_queue(action),
            Action::View(action) => self.apply_view(action),
            Action::Network(action) => self.apply_network(action),
            Action::Inspect(action) => self.apply_inspect(action),
            Action::Generate(action) => self.apply_generate(action),
            Action::News(news) => self.hear(news),
            Action::Charts(options) => self.state.preferences.charts = options,
            Action::Editor(action) => {
                (self.state.preferences.tab, self.state.preferences.shows_editor) = (Tab::Network, true);
                self.views.edit(action);
            }
            Action::Quit => self.close_or_ask(None),
            Action::CloseWindow => {
                (self.state.is_closing, self.state.dialog) = (true, None);
                self.apply_run(RunAction::Stop);
            }
        }
    }
}

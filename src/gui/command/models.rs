//! The commands for models in and out.

use egui_material_icons::icons;

use super::Command;
use crate::gui::action::{FileAction, ModelAction};

pub const OPEN_MODEL: Command =
    Command::new("New from model…", icons::ICON_DEPLOYED_CODE, |_| Ok(FileAction::BrowseModel.into()))
        .help("Make an experiment out of a model file, CNTK's or Tallow's");

pub const EXPORT: Command = Command::new("Export as ONNX…", icons::ICON_FILE_EXPORT, |state| {
    let target = match state.run().filter(|run| run.is_replayable()) {
        Some(run) => &run.folder,
        None if state.edited()?.0.is_unsaved() => return Err("First save the experiment"),
        None => &state.edited()?.0.folder,
    };
    Ok(ModelAction::OfferExport(target.clone()).into())
})
.help("Write the selected run's model, or the experiment's starting one, for other runtimes");

//! The keys outside the network, as the experiment's parser knows them.

use std::ops::Range;
use std::path::Path;

use super::complete::{Kind, Proposal};
use super::{Entry, Outline, pytorch};
use crate::diag::Source;
use crate::experiment::form::Form;
use crate::run::EXPERIMENT_FILE;
use crate::settings::KeyPath;

/// What may stand at `word`, if that begins a line or lies in a setting's string.
pub fn candidates(outline: &Outline, word: &Range<usize>) -> Option<Vec<Proposal>> {
    let line = outline.lines_of(word);
    let holds = |bytes: Range<usize>| bytes.start <= word.start && word.end <= bytes.end;
    if let Some(entry) = outline.entry_at(word.start).filter(|entry| outline.strings(entry).any(holds)) {
        let form = form(&outline.text)?;
        let field = form.field(&path_of(entry))?;
        let proposal = |name: String| {
            let help = Some(pytorch::setting_help("", &field.path, &name)).filter(|help| !help.is_empty());
            Proposal { name, kind: Kind::Constant, help }
        };
        return Some(form.suggestions(field, &[]).into_iter().map(proposal).collect());
    } else if !outline.text[line.start..word.start].trim().is_empty() {
        return None;
    }
    let header = outline.headers.iter().rfind(|header| header.start < word.start);
    let table = path(header.map_or(&[], |header| &header.table));
    // A key without its value is no TOML.
    let form = form(&[&outline.text[..line.start], &outline.text[line.end..]].concat())?;
    let unset = form.fields_of(&table).filter(|field| field.value.is_none());
    let proposals = unset.map(|field| Proposal {
        name: field.path.name().into(),
        kind: Kind::Setting,
        help: Some(pytorch::setting_help(&field.wording.help, &field.path, "")),
    });
    Some(proposals.collect())
}

/// What the setting means, and what holds without it.
pub fn help(outline: &Outline, entry: &Entry) -> Option<String> {
    let field = form(&outline.text)?.field(&path_of(entry))?.clone();
    let default =
        field.asked.default.as_ref().map(|default| format!(" The default is `{default}`.")).unwrap_or_default();
    let help = Some(&field.wording.help).filter(|help| !help.is_empty())?;
    Some(pytorch::setting_help(&format!("{help}{default}"), &field.path, &field.shown()))
}

fn form(text: &str) -> Option<Form> {
    Form::of(&Source::new(EXPERIMENT_FILE, text), Path::new("")).ok()
}

fn path(keys: &[String]) -> KeyPath {
    keys.iter().fold(KeyPath::default(), |path, key| path.key(key))
}

fn path_of(entry: &Entry) -> KeyPath {
    path(&entry.table).key(&entry.name)
}

//! How labels and tokens become class indices.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexSet;

use super::binding::Binding;
use super::join::FieldId;
use super::selection::{Selection, Word};
use crate::data::formats::{is_gap, read_text};
use crate::data::preprocessing::Classes;
use crate::data::spec::{Format, TextSpec};
use crate::diag::{Error, Result, bail, quoted};

const UNKNOWN_TOKEN: &str = "<unk>";
const LISTED_CLASSES: usize = 12;

/// The classes that the experiment itself names.
pub fn given(selection: &Selection, binding: &Binding) -> Result<Option<Classes>> {
    let names = match (&binding.stream.classes, &binding.stream.labels) {
        (Some(names), _) => names.clone(),
        (None, Some(list)) => {
            let list = read_text(&selection.reader.folder.join(list))?;
            list.lines().map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
        }
        (None, None) if binding.file.format == Format::Mlf => {
            return Err(
                Error::input("an MLF file needs its list of states").hint("add `labels = \"FILE\"` to the stream")
            );
        }
        (None, None) => return Ok(None),
    };
    match binding.row_size() {
        Some(size) if names.len() > size && !binding.is_binary() && !binding.is_mask() => {
            bail!("{} classes are named, but `{}` has the size {size}", names.len(), binding.input.name)
        }
        _ => Ok(Some(Classes::Names(names))),
    }
}

pub fn fit_vocabulary(selection: &Selection, binding: &Binding, id: FieldId) -> Result<Classes> {
    let mut words = selection.tally(id)?;
    words.sort_by_key(|word| Reverse(word.count));
    let most = selection.reader.text.vocabulary.into_iter().chain(binding.row_size()).min().unwrap_or(usize::MAX);
    let TextSpec { start_token, end_token, .. } = &selection.reader.text;
    let markers = [UNKNOWN_TOKEN].into_iter().chain([start_token, end_token].into_iter().flatten().map(String::as_str));
    let tokens: IndexSet<&str> = markers.chain(words.iter().map(|word| word.text)).collect();
    Ok(Classes::Vocabulary(tokens.into_iter().take(most).map(String::from).collect()))
}

pub fn fit_labels(selection: &Selection, binding: &Binding, id: FieldId) -> Result<Classes> {
    let mut words = selection.tally(id)?;
    words.retain(|word| !word.text.is_empty());
    let is_number = |word: &&Word| word.text.parse::<f64>().is_ok();
    let count = |words: &mut dyn Iterator<Item = &Word>| words.map(|word| word.count).sum::<u64>();
    let mostly_numbers = 2 * count(&mut words.iter().filter(is_number)) > count(&mut words.iter());
    let all_numbers = words.iter().all(|word| is_number(&word) || (mostly_numbers && is_gap(word.text.as_bytes())));
    let size = binding.row_size().filter(|&size| words.len() > size);
    if all_numbers || (mostly_numbers && size.is_some()) {
        let largest = words.iter().filter_map(|word| index(word.text)).max();
        return Ok(Classes::Indices(largest.map_or(1, |largest| largest as usize + 1)));
    }
    let names: Vec<String> = words.iter().map(|word| word.text.into()).collect();
    let (Some(size), Some(rarest)) = (size, words.iter().min_by_key(|word| (word.count, Reverse(word.first_row))))
    else {
        return Ok(Classes::Names(names));
    };
    let (input, field) = (&binding.input.name, binding.fields[0].name());
    let message = format!("`{field}` has {} different labels, but `{input}` has the size {size}", names.len());
    let error = Error::input(format!("{message}; the rarest is `{}`", rarest.text));
    let hint =
        format!("write `{input} = \"input()\"` to take the size from the data; the labels are {}", listed(&names));
    Err(selection.joined.place(id, error.hint(hint), rarest.first_row))
}

fn index(word: &str) -> Option<u32> {
    word.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && (0.0..2e9).contains(number)).map(|it| it as u32)
}

fn listed(names: &[String]) -> String {
    quoted(&names[..names.len().min(LISTED_CLASSES)]) + if names.len() > LISTED_CLASSES { ", …" } else { "" }
}

pub fn numbered(names: &[String]) -> HashMap<&str, u32> {
    names.iter().map(String::as_str).zip(0..).collect()
}

/// The class of each word, where it has one below `size`.
pub fn look_up(classes: &Classes, words: &[String], size: usize) -> Vec<Option<u32>> {
    let numbers = numbered(classes.names().unwrap_or_default());
    let class = |word: &String| match classes {
        Classes::Indices(_) => index(word),
        Classes::Names(_) => numbers.get(word.as_str()).copied(),
        Classes::Vocabulary(_) => Some(numbers.get(word.as_str()).copied().unwrap_or(0)),
    };
    words.iter().map(|word| class(word).filter(|&class| (class as usize) < size)).collect()
}

/// Why `word` has no class.
pub fn refusal(classes: &Classes, binding: &Binding, word: &str, size: usize) -> Error {
    let (input, field) = (&binding.input.name, binding.fields[0].name());
    let is_whole = word.parse::<f64>().is_ok_and(|number| number.fract() == 0.0);
    match classes.names() {
        _ if word.is_empty() => Error::input(format!("the label in `{field}` is empty"))
            .hint("a label cannot be filled in; set `missing = \"skip\"`"),
        Some(names) if !names.iter().any(|name| name == word) => {
            let error =
                Error::input(format!("`{field}` has the label `{word}`, which is not a class of the training data"));
            error.suggest(word, names).hint(format!("the classes are {}", listed(names)))
        }
        None if !is_whole => Error::input(format!("`{field}` has `{word}`, which is not a class index"))
            .hint(format!("to predict a number, write `{input} = \"input([1])\"`; for a vector, list its `columns`")),
        _ => {
            Error::input(format!("`{field}` has the label {word}, but the classes of `{input}` are 0 to {}", size - 1))
                .hint(
                    "whole numbers are class indices from 0; other numberings can be listed in the stream's `classes`",
                )
        }
    }
}

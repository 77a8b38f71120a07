//! Changes to the network as edits of its text. Each touches the fewest bytes, so comments and alignment stay.

use std::ops::Range;

use super::layers::Layer;
use super::terms::Mention;
use super::{Call, Entry, Outline, Signature, Spot};
use crate::diag::{Error, Result, bail, quoted};
use crate::syntax;

pub enum Change {
    /// Puts a layer between the key and all that use it.
    Insert(Layer),
    /// Removes the key. Those that used it get its first input.
    Remove,
    Rename(String),
    /// An empty `value` leaves the parameter to its default. `call` counts in the order of evaluation.
    SetArgument {
        call: usize,
        parameter: usize,
        value: String,
    },
    /// Puts a call's first argument in its place.
    Unwrap {
        call: usize,
    },
}

type Splice = (Range<usize>, String);

/// The text after `change` to the key at `spot`, and the key to select then.
pub fn apply(text: &str, spot: &Spot, change: Change) -> Result<(String, Option<Spot>)> {
    let outline = &Outline::new(text);
    let entry = outline.find(spot).ok_or_else(|| Error::input(format!("there is no node `{}`", spot.name)))?;
    let key = Key { outline, entry, spot };
    let (mut splices, selected) = match change {
        Change::Insert(layer) => key.insert(&layer).map(|(splices, name)| (splices, Some(name)))?,
        Change::Remove => (key.remove()?, None),
        Change::Rename(name) => (key.rename(&name)?, Some(name)),
        Change::SetArgument { call, parameter, value } => {
            (vec![key.set_argument(key.call(call)?, parameter, value.trim())?], Some(spot.name.clone()))
        }
        Change::Unwrap { call } => (vec![key.unwrap(key.call(call)?)], Some(spot.name.clone())),
    };
    splices.sort_by_key(|(bytes, _)| std::cmp::Reverse((bytes.start, bytes.end)));
    let mut changed = text.to_owned();
    splices.into_iter().for_each(|(bytes, new)| changed.replace_range(bytes, &new));
    Ok((changed, selected.map(|name| Spot { name, ..spot.clone() })))
}

/// Puts `#` before each line that `bytes` touch, or takes it away if all have one.
pub fn toggle_comment(outline: &Outline, bytes: Range<usize>) -> Splice {
    let end = if outline.text[bytes.clone()].ends_with('\n') { bytes.end - 1 } else { bytes.end };
    let bytes = outline.lines_of(&(bytes.start..end));
    let lines: Vec<&str> = outline.text[bytes.clone()].split('\n').collect();
    let are_comments = lines.iter().all(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    let toggled = lines.into_iter().map(|line| match line.split_once('#') {
        Some((indent, rest)) if are_comments => format!("{indent}{}", rest.strip_prefix(' ').unwrap_or(rest)),
        _ if line.trim().is_empty() => line.into(),
        _ => format!("# {line}"),
    });
    (bytes, toggled.collect::<Vec<_>>().join("\n"))
}

/// What follows the typing of a quote, which ends at `cursor`. One that opens a value gets its partner, so that the
/// text stays TOML. One that is typed just before that partner takes its place.
pub fn pair_quote(outline: &Outline, cursor: usize) -> Option<Splice> {
    let line = outline.lines_of(&(cursor..cursor));
    let (before, after) = (&outline.text[line.start..cursor], outline.text[cursor..line.end].trim_end());
    match (before.matches('"').count(), after) {
        (1, "") if before.strip_suffix('"')?.trim_end().ends_with('=') => Some((cursor..cursor, "\"".into())),
        (2, "\"") => Some((cursor..cursor + 1, String::new())),
        _ => None,
    }
}

struct Key<'a> {
    outline: &'a Outline,
    entry: &'a Entry,
    spot: &'a Spot,
}

impl<'a> Key<'a> {
    fn text(&self, bytes: Range<usize>) -> &'a str {
        &self.outline.text[bytes]
    }

    fn call(&self, index: usize) -> Result<&'a Call> {
        self.entry.terms.calls.get(index).ok_or_else(|| Error::input(format!("`{}` has changed", self.spot.name)))
    }

    fn is_result_of_block(&self) -> bool {
        self.spot.block.is_some() && self.spot.name == "out"
    }

    fn is_fed_by_readers(&self) -> bool {
        self.entry.terms.calls.iter().any(|call| call.function == "input")
            && self.outline.entries.iter().any(|entry| entry.table.first().is_some_and(|table| table == "readers"))
    }

    fn lines(&self) -> Range<usize> {
        self.outline.lines_of(&(self.entry.name_bytes.start..self.entry.value_bytes.end))
    }

    /// Wherever an expression names this key.
    fn uses(&self) -> impl Iterator<Item = (&'a Entry, &'a Mention)> {
        let all = self.outline.entries.iter().flat_map(|user| user.terms.mentions.iter().map(move |one| (user, one)));
        all.filter(|(user, mention)| {
            mention.name == self.spot.name
                && self.outline.resolve(user.block(), &mention.name).as_ref() == Some(self.spot)
        })
    }

    fn uses_by_others(&self) -> impl Iterator<Item = (&'a Entry, &'a Mention)> {
        self.uses().filter(|(user, _)| !std::ptr::eq(*user, self.entry))
    }

    /// Those of the `strings` outside the network that name this key.
    fn among(&self, strings: impl Iterator<Item = Range<usize>>) -> impl Iterator<Item = Range<usize>> {
        strings.filter(|bytes| self.spot.block.is_none() && self.text(bytes.clone()) == self.spot.name)
    }

    /// Whether `name` means nothing yet, here or anywhere that this key is used.
    fn is_free(&self, name: &str) -> bool {
        let mut blocks = self.uses().map(|(user, _)| user.block()).chain([self.entry.block()]);
        !self.outline.is_block(name) && blocks.all(|block| self.outline.resolve(block, name).is_none())
    }

    fn insert(&self, layer: &Layer) -> Result<(Vec<Splice>, String)> {
        let Some(expression) = self.entry.expression.clone() else { bail!("`{}` is not a node", self.spot.name) };
        if self.is_result_of_block() {
            let wrapped = layer.applied_to(self.text(expression.clone()));
            return Ok((vec![(expression, wrapped)], self.spot.name.clone()));
        }
        let stem = layer.function.rsplit('.').next().unwrap_or_default();
        let name = (1..).map(|number| format!("{stem}{number}")).find(|name| self.is_free(name)).unwrap_or_default();
        let (lines, name_start) = (self.lines(), self.entry.name_bytes.start);
        let indent = self.text(lines.start..name_start);
        let width = self.text(name_start..lines.end).find('=').unwrap_or_default().saturating_sub(1);
        let line = format!("\n{indent}{name:width$} = \"{}\"", layer.applied_to(&self.spot.name));
        let rewired = self.uses_by_others().filter(|(_, mention)| !mention.is_part);
        let rewired = rewired.map(|(_, mention)| mention.bytes.clone()).chain(self.among(self.outline.outputs()));
        let rewired = rewired.map(|bytes| (bytes, name.clone()));
        Ok((rewired.chain([(lines.end..lines.end, line)]).collect(), name))
    }

    fn remove(&self) -> Result<Vec<Splice>> {
        let name = &self.spot.name;
        if self.is_result_of_block() {
            bail!("`out` cannot be removed: it is the result of its block");
        }
        let is_node = |mention: &&Mention| {
            let input = self.outline.resolve(self.entry.block(), &mention.name);
            let is_setting =
                input.and_then(|spot| self.outline.find(&spot)).is_some_and(|key| key.expression.is_none());
            mention.name != *name && !mention.is_part && !is_setting && !self.outline.is_block(&mention.name)
        };
        let input = self.entry.terms.mentions.iter().find(is_node);
        // In a block, the input's name may mean something of the block's own.
        let meaning = |user: &Entry| input.map(|input| self.outline.resolve(user.block(), &input.name));
        let is_served = |user: &Entry| input.is_some() && meaning(user) == meaning(self.entry);
        let stranded = self.uses_by_others().filter(|(user, mention)| !is_served(user) || mention.is_part);
        let mut stranded: Vec<&str> = stranded.map(|(user, _)| user.name.as_str()).collect();
        stranded.dedup();
        if !stranded.is_empty() {
            let error = Error::input(format!(
                "`{name}` cannot be removed: nothing could take its place in {}",
                quoted(&stranded)
            ));
            return Err(error.hint("change or remove those first"));
        }
        let rewired = self.uses_by_others().map(|(_, mention)| mention.bytes.clone());
        let rewired =
            rewired.chain(self.among(self.outline.outputs())).filter_map(|bytes| Some((bytes, input?.name.clone())));
        let lines = self.lines();
        let with_line_feed = lines.start..(lines.end + 1).min(self.outline.text.len());
        Ok(rewired.chain([(with_line_feed, String::new())]).collect())
    }

    fn rename(&self, name: &str) -> Result<Vec<Splice>> {
        if !syntax::is_name(name) || !name.is_ascii() {
            return Err(Error::input(format!("`{name}` is not a name")).hint("use letters, digits and underscores"));
        } else if self.is_result_of_block() {
            bail!("`out` cannot be renamed: it is the result of its block");
        } else if self.is_fed_by_readers() {
            let error =
                Error::input(format!("`{}` cannot be renamed here: readers feed it by its name", self.spot.name));
            return Err(error.hint("rename it in the text, and give its stream the old name as `field`"));
        } else if !self.is_free(name) {
            bail!("the name `{name}` is taken");
        }
        let places = self.uses().map(|(_, mention)| mention.bytes.clone()).chain(self.among(self.outline.criteria()));
        // The spaces before `=` give way, so that it stays in its column.
        let start = self.entry.name_bytes.start;
        let width = self.text(start..self.entry.value_bytes.start).rfind('=').unwrap_or_default();
        let key = (start..start + width, format!("{:width$}", format!("{name} ")));
        Ok(places.map(|bytes| (bytes, name.to_owned())).chain([key]).collect())
    }

    fn unwrap(&self, call: &Call) -> Splice {
        let skipped = if call.function == "repeat" { 2 } else { 0 };
        let input = call.arguments.get(skipped).map_or("", |argument| self.text(argument.value.clone()));
        let is_sum = syntax::parse(input).is_ok_and(|parsed| matches!(parsed.form, syntax::Form::Chain(..)));
        let stands_alone = self.entry.expression.as_ref() == Some(&call.bytes)
            || self.entry.terms.calls.iter().flat_map(|outer| &outer.arguments).any(|one| one.value == call.bytes);
        (call.bytes.clone(), if is_sum && !stands_alone { format!("({input})") } else { input.into() })
    }

    fn set_argument(&self, call: &Call, index: usize, value: &str) -> Result<Splice> {
        let signature = Signature::of_call(self.outline, call).filter(|known| index < known.parameters.len());
        let Some(signature) = signature else { bail!("`{}` has changed", self.spot.name) };
        let (parameter, given) = (&signature.parameters[index], signature.value_of(call, index));
        if value.is_empty() {
            let Some(default) = &parameter.default else {
                bail!("`{}` needs a value for `{}`", call.function, parameter.name)
            };
            return self.reset(call, signature.arguments_for(call, index).first().copied(), default);
        }
        let value = self.embeddable(value, parameter.takes_rest)?;
        if let Some(bytes) = given {
            return Ok((bytes, value));
        }
        let written: Vec<_> = call.arguments.iter().filter(|argument| !argument.value.is_empty()).collect();
        let is_next = written.len() == index && written.iter().all(|argument| argument.keyword.is_none());
        let keyword =
            if is_next && parameter.default.is_none() { String::new() } else { format!("{}=", parameter.name) };
        let (end, comma) = written.last().map_or((call.arguments[0].slot.start, ""), |last| (last.value.end, ", "));
        Ok((end..end, format!("{comma}{keyword}{value}")))
    }

    /// Takes an argument out, unless later ones count on its position.
    fn reset(&self, call: &Call, index: Option<usize>, default: &str) -> Result<Splice> {
        let Some(index) = index else { return Ok((0..0, String::new())) };
        let (argument, next) = (&call.arguments[index], call.arguments.get(index + 1));
        Ok(match (index.checked_sub(1), next) {
            (_, Some(next)) if next.keyword.is_none() && !next.value.is_empty() => {
                (argument.value.clone(), self.embeddable(default, false)?)
            }
            (Some(previous), _) => (call.arguments[previous].value.end..argument.value.end, String::new()),
            (None, Some(next)) => {
                (argument.slot.start..next.slot.end - self.text(next.slot.clone()).trim_start().len(), String::new())
            }
            (None, None) => (argument.slot.clone(), String::new()),
        })
    }

    /// `value`, with quotes that do not end the string that it goes into.
    fn embeddable(&self, value: &str, may_be_several: bool) -> Result<String> {
        let value = match self.text(self.entry.value_bytes.clone()).starts_with('"') {
            true => value.replace('"', "'"),
            false => value.replace('\'', "\""),
        };
        if value.contains('\\') {
            bail!("an argument cannot hold a backslash");
        }
        let parsed = syntax::parse(&if may_be_several { format!("[{value}]") } else { value.clone() });
        parsed.map_err(|mistake| Error::input(mistake.message).within(format!("in `{value}`")))?;
        Ok(value)
    }
}

#[cfg(test)]
mod tests;

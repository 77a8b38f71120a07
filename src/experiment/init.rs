//! `training.init`: a file of starting values, and how its tensors map to the network's parameters.

use std::path::{Path, PathBuf};

use super::check::read_weights;
use crate::data::{Download, Watch};
use crate::diag::{Error, Result};
use crate::network::Renaming;
use crate::settings::{Located, OneOrMore, Table, Value};

#[derive(Clone, Debug)]
pub struct Init {
    pub path: Located<PathBuf>,
    /// Where to fetch the file if it is not at `path`.
    pub download: Option<Download>,
    pub renamings: Vec<Renaming>,
}

impl Init {
    pub(super) fn parse(value: &Value) -> Option<Self> {
        let Some(mut table) = value.as_table() else {
            return Some(Self { path: value.get()?, download: None, renamings: Vec::new() });
        };
        let (path, download) = (table.require("path"), super::readers::download(&mut table));
        let names = table.table("names").map(Table::rest).unwrap_or_default();
        let renamings = names.iter().filter_map(renaming).collect();
        table.finish();
        Some(Self { path: path?, download, renamings })
    }

    pub(super) fn within(self, folder: &Path) -> Self {
        Self { path: super::within(folder, self.path), ..self }
    }

    pub(super) fn read(&self, watch: &Watch) -> Result<Vec<u8>> {
        let Some(download) = self.download.as_ref().filter(|_| !self.path.value.exists()) else {
            return read_weights(&self.path);
        };
        let fetched = download.fetch(&self.path.value, watch).map_err(|error| error.at(self.path.span.clone()))?;
        read_weights(&Located { value: fetched, span: self.path.span.clone() })
    }
}

fn renaming(value: &Value) -> Option<Renaming> {
    let plain = Renaming { pattern: value.key().into(), span: value.span(), ..Renaming::default() };
    let renaming = match value.as_table() {
        None => Renaming { sources: vec![value.get()?], ..plain },
        Some(table) if table.peek("from").is_none() => {
            let error = Error::input(format!("`{}` needs the key `from`", value.name()));
            value.report(error.hint("a name with dots stands in quotes, as in `\"hidden.W\" = \"fc.weight\"`"));
            return None;
        }
        Some(mut table) => {
            let sources: Option<OneOrMore<String>> = table.get("from");
            let (axes, parts) = (permutation(&mut table, "axes"), permutation(&mut table, "parts"));
            let reshapes = table.get("reshape").unwrap_or(false);
            table.finish();
            Renaming { sources: sources?.0, axes, parts, reshapes, ..plain }
        }
    };
    let stars = |name: &str| name.matches('*').count();
    if renaming.sources.is_empty() || renaming.sources.iter().any(|source| stars(source) > stars(&renaming.pattern)) {
        value.report(value.expected("a tensor's name, with no more `*` than the parameter's has"));
        return None;
    }
    Some(renaming)
}

fn permutation(table: &mut Table, key: &'static str) -> Option<Vec<usize>> {
    let value = table.value(key)?;
    let order: Vec<usize> = value.get()?;
    let is_whole = !order.is_empty() && (0..order.len()).all(|item| order.contains(&item));
    table.check(if is_whole { Ok(order) } else { Err(value.expected("each number from 0 once, such as `[1, 0]`")) })
}

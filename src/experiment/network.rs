//! `[network]` and `[blocks]`.

use crate::diag::Result;
use crate::network::{Block, Definition, Entry, Term};
use crate::settings::{FromValue, Table, Value};

pub(super) fn parse(root: &mut Table, has_base: bool) -> Definition {
    let network = if has_base { root.value("network") } else { root.required_value("network") };
    let entries = network.and_then(|value| value.table()).map(entries).unwrap_or_default();
    let blocks = root.table("blocks").map(Table::rest).unwrap_or_default();
    Definition { entries, blocks: blocks.iter().filter_map(block).collect(), ..Definition::default() }
}

fn entries(table: Table) -> Vec<Entry> {
    let entry = |value: &Value| Some(Entry { name: value.key().into(), term: value.get()?, span: value.span() });
    table.rest().iter().filter_map(entry).collect()
}

fn block(value: &Value) -> Option<Block> {
    let mut table = value.table()?;
    let args = table.get("args").unwrap_or_default();
    Some(Block { name: value.key().into(), args, span: table.span(), entries: entries(table) })
}

impl FromValue for Term {
    fn from_value(value: &Value) -> Result<Self> {
        use toml_edit::Value as Toml;
        match value.raw() {
            Some(Toml::Boolean(_)) => bool::from_value(value).map(Self::Bool),
            Some(Toml::Integer(_) | Toml::Float(_)) => f64::from_value(value).map(Self::Number),
            Some(Toml::String(_)) => String::from_value(value).map(Self::Text),
            Some(Toml::Array(_)) => Vec::from_value(value).map(Self::List),
            _ => Err(value.expected("an expression in quotes, a number, a list, `true` or `false`")),
        }
    }
}

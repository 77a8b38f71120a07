//! Filters such as `adam lr<0.01 tag=paper`: words that must all hold.

use super::{Entry, labels};

const SIGNS: [&str; 6] = ["<=", ">=", "!=", "<", ">", "="];

pub(super) struct Filter(Vec<Term>);

enum Term {
    /// Stands somewhere in the title, status, tags, note or settings that differ.
    Word(String),
    Comparison {
        key: String,
        sign: &'static str,
        value: String,
    },
}

impl Filter {
    pub fn new(text: &str) -> Self {
        let mut text = text.to_lowercase();
        for sign in ["<", ">", "!", "="] {
            text = Vec::from_iter(text.split(sign).map(str::trim)).join(sign);
        }
        let term = |word: &str| {
            let split = SIGNS.iter().find_map(|&sign| Some((sign, word.split_once(sign)?)));
            split.map_or(Term::Word(word.into()), |(sign, (key, value))| Term::Comparison {
                key: key.into(),
                sign,
                value: value.into(),
            })
        };
        Self(text.split_whitespace().map(term).collect())
    }

    pub fn admits(&self, run: &Entry, title: &str) -> bool {
        self.0.iter().all(|term| match term {
            Term::Word(word) => {
                let kinds =
                    run.settings.iter().filter(|(key, _)| ["kind", labels::VARIANT].contains(&labels::short(key)));
                let texts = run.notes.tags.iter().chain(kinds.map(|(_, value)| value)).map(String::as_str);
                texts.chain([title, run.status_name(), &run.notes.note]).any(|text| text.to_lowercase().contains(word))
            }
            Term::Comparison { key, sign: "!=", value } => !values(run, key).any(|own| holds(&own, "=", value)),
            Term::Comparison { key, sign, value } => values(run, key).any(|own| holds(&own, sign, value)),
        })
    }
}

/// A setting may be named by its last part, and a score only in full.
fn values<'a>(run: &'a Entry, key: &'a str) -> impl Iterator<Item = String> + 'a {
    let is_meant = move |name: &str| {
        [name, labels::short(name), name.rsplit('.').next().unwrap_or(name)]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(key))
    };
    let settings = run.settings.iter().filter(move |(name, _)| is_meant(name)).map(|(_, value)| value.clone());
    let scores = run.record.iter().flat_map(|record| record.scores.last.iter());
    let scores = scores
        .filter(move |(name, _)| name.eq_ignore_ascii_case(key))
        .filter_map(move |(name, _)| Some(run.final_value(name)?.to_string()));
    let tags = run.notes.tags.iter().filter(move |_| key == "tag").cloned();
    settings.chain(scores).chain(tags).chain((key == "status").then(|| run.status_name().into()))
}

fn holds(own: &str, sign: &str, value: &str) -> bool {
    match (own.parse::<f64>(), value.parse::<f64>()) {
        (Ok(own), Ok(value)) => {
            (sign.contains('=') && own == value)
                || (sign.contains('<') && own < value)
                || (sign.contains('>') && own > value)
        }
        _ => sign == "=" && own.to_lowercase() == value,
    }
}

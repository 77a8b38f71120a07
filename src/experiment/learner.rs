//! `[learner]`, with its groups.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::schedule;
use super::score::Scope;
use crate::diag::{Error, quoted};
use crate::learn::{Clip, Rule, Settings};
use crate::settings::{Fraction, FromValue, Located, NonNegative, OneOrMore, Positive, Table, Value};
use crate::train::{Exception, Learning, Method, PerEpoch, Selection};

/// Makes a rule from the keys that it asks for, which are thereby the ones that it does not ignore.
type MakeRule = fn(&mut Keys) -> Rule;

const KINDS: [(&str, MakeRule); 10] = [
    ("sgd", |_| Rule::Sgd),
    ("momentum_sgd", |keys| Rule::MomentumSgd { momentum: keys.momentum(), unit_gain: keys.flag("unit_gain") }),
    ("nesterov", |keys| Rule::Nesterov { momentum: keys.momentum(), unit_gain: keys.flag("unit_gain") }),
    ("adagrad", |keys| Rule::Adagrad { need_ave_multiplier: keys.flag("need_ave_multiplier") }),
    ("fsadagrad", |keys| Rule::FsAdagrad {
        momentum: keys.momentum(),
        variance_momentum: keys.variance_momentum(),
        unit_gain: keys.flag("unit_gain"),
    }),
    ("adam", |keys| Rule::Adam {
        momentum: keys.momentum(),
        variance_momentum: keys.variance_momentum(),
        unit_gain: keys.flag("unit_gain"),
        epsilon: keys.epsilon(),
    }),
    ("adamax", |keys| Rule::Adamax {
        momentum: keys.momentum(),
        variance_momentum: keys.variance_momentum(),
        unit_gain: keys.flag("unit_gain"),
        epsilon: keys.epsilon(),
    }),
    ("adamw", |keys| Rule::AdamW {
        momentum: keys.momentum(),
        variance_momentum: keys.variance_momentum(),
        epsilon: keys.epsilon(),
        weight_decay: keys.get_or("weight_decay", NonNegative(0.01)).0,
    }),
    ("rmsprop", |keys| Rule::Rmsprop {
        gamma: keys.require("gamma").map_or(0.0, |Fraction(gamma)| gamma),
        inc: keys.require("inc").map_or(0.0, |Positive(inc)| inc),
        dec: keys.require("dec").map_or(0.0, |Positive(dec)| dec),
        max: keys.require("max").map_or(0.0, |Positive(max)| max),
        min: keys.require("min").map_or(0.0, |NonNegative(min)| min),
        need_ave_multiplier: keys.flag("need_ave_multiplier"),
    }),
    ("adadelta", |keys| Rule::Adadelta { rho: keys.get_or("rho", Fraction(0.95)).0, epsilon: keys.epsilon() }),
];

/// The keys that only some rules use, each with the learners that have it.
const RULE_KEYS: [(&str, &str); 12] = [
    ("momentum", "`momentum_sgd`, `nesterov`, `fsadagrad`, `adam`, `adamax` and `adamw`"),
    ("variance_momentum", "`fsadagrad`, `adam`, `adamax` and `adamw`"),
    ("unit_gain", "`momentum_sgd`, `nesterov`, `fsadagrad`, `adam` and `adamax`"),
    ("epsilon", "`adam`, `adamax`, `adamw` and `adadelta`"),
    ("weight_decay", "`adamw`; with any learner, `l2` is the penalty on weights"),
    ("rho", "`adadelta`"),
    ("need_ave_multiplier", "`adagrad` and `rmsprop`"),
    ("gamma", "`rmsprop`"),
    ("inc", "`rmsprop`"),
    ("dec", "`rmsprop`"),
    ("max", "`rmsprop`"),
    ("min", "`rmsprop`"),
];

/// What other libraries call our keys.
const FOREIGN_KEYS: [(&str, &str); 9] = [
    ("lr", "learning_rate"),
    ("rate", "learning_rate"),
    ("beta1", "momentum"),
    ("beta2", "variance_momentum"),
    ("betas", "momentum` and `variance_momentum"),
    ("eps", "epsilon"),
    ("minibatch_size", "reference_minibatch"),
    ("l1_regularization_weight", "l1"),
    ("l2_regularization_weight", "l2"),
];

type MakeClip = fn(f64) -> Clip;
const CLIPS: [(&str, MakeClip); 3] =
    [("element", Clip::Element), ("norm", Clip::Norm), ("global_norm", Clip::GlobalNorm)];

type Values<'a> = BTreeMap<&'static str, Value<'a>>;

/// The keys of `[learner]`, or those of a group over them.
struct Keys<'t, 'a> {
    table: &'t mut Table<'a>,
    inherited: &'t Values<'a>,
    /// The keys asked for so far, and the values of those that have one.
    asked: Vec<&'static str>,
    values: Values<'a>,
}

pub(super) fn parse(mut table: Table, scope: Scope, has_last_epoch: bool) -> Option<Learning> {
    let (method, values) = Keys::read(&mut table, &Values::new());
    let schedule = table.table("schedule").and_then(|table| schedule::parse(table, scope, has_last_epoch));
    let frozen = table.get("freeze").map(|Located { value: patterns, span }| {
        let OneOrMore(patterns) = patterns;
        Exception { selection: Located { value: Selection { patterns, ranks: Vec::new() }, span }, method: None }
    });
    let groups = table.table("groups").map(Table::rest).unwrap_or_default();
    // Groups would only repeat the mistakes of a faulty learner.
    let groups = groups.iter().filter(|_| method.is_some()).filter_map(|value| group(value.table()?, &values));
    let exceptions = frozen.into_iter().chain(groups).collect();
    table.finish();
    Some(Learning { method: method?, exceptions, schedule: schedule.unwrap_or_default() })
}

fn group<'a>(mut table: Table<'a>, inherited: &Values<'a>) -> Option<Exception> {
    if table.peek("parameters").or(table.peek("rank")).is_none() {
        table
            .report(Error::input(format!("`{}` needs `parameters` or `rank`, to choose its parameters", table.name())));
    }
    let patterns = table.get("parameters").map(|OneOrMore(patterns)| patterns).unwrap_or_default();
    let ranks = table.get("rank").map(|OneOrMore(ranks)| ranks).unwrap_or_default();
    let selection = Located { value: Selection { patterns, ranks }, span: table.span() };
    let (method, values) = Keys::read(&mut table, inherited);
    let is_global = |values: &Values| values.get("clip_by").and_then(|by| by.raw()?.as_str()) == Some("global_norm");
    if let Some(own) =
        table.peek("clip").or(table.peek("clip_by")).filter(|_| is_global(&values) || is_global(inherited))
    {
        own.report(
            Error::input("clipping by the global norm covers all groups alike").hint("set it in `[learner]` alone"),
        );
    }
    table.finish();
    Some(Exception { selection, method: Some(method?) })
}

impl<'t, 'a> Keys<'t, 'a> {
    fn read(table: &'t mut Table<'a>, inherited: &'t Values<'a>) -> (Option<Method>, Values<'a>) {
        let mut keys = Self { table, inherited, asked: Vec::new(), values: Values::new() };
        (keys.method(), keys.values)
    }

    fn method(&mut self) -> Option<Method> {
        self.table.offer("kind", &KINDS);
        let kind = self.required_value("kind");
        let rule = kind.as_ref().and_then(|kind| self.table.check(kind.choice(&KINDS))).map(|make| make(self));
        let known_kind = rule.and(kind).and_then(|kind| kind.get::<String>());
        self.refuse_other_keys(known_kind.as_deref());

        let has_default_rate = matches!(rule, Some(Rule::Adadelta { .. })) && self.value("learning_rate").is_none();
        let rate = if has_default_rate {
            Some(self.get_or("learning_rate", NonNegative(1.0)).into())
        } else {
            self.require("learning_rate")
        };
        let rate = rate.map(|rate: PerEpoch<_>| rate.map(|NonNegative(rate)| rate));
        let [l1, l2, noise] = ["l1", "l2", "noise"].map(|key| self.get_or(key, NonNegative(0.0)).0);
        let (clip, reference_minibatch) = (self.clip(), self.get("reference_minibatch").map(NonZeroUsize::get));
        Some(Method { settings: Settings { rule: rule?, clip, l1, l2, noise, reference_minibatch }, rate: rate? })
    }

    /// Reports the keys that the learner `kind` would ignore, and those of other libraries.
    fn refuse_other_keys(&mut self, kind: Option<&str>) {
        for (key, owners) in RULE_KEYS.into_iter().filter(|(key, _)| !self.asked.contains(key)) {
            self.table.withhold(key);
            if let Some((value, kind)) = self.table.value(key).zip(kind) {
                let own = Some(&self.asked[1..]).filter(|own| !own.is_empty());
                let own = own.map(|own| format!("`{kind}` has {}; ", quoted(own))).unwrap_or_default();
                let error = Error::input(format!("the learner `{kind}` would ignore `{key}`")).at(value.key_span());
                value.report(error.hint(format!("{own}`{key}` is for {owners}")));
            }
        }
        self.table.refuse_foreign(&FOREIGN_KEYS);
    }

    fn clip(&mut self) -> Option<Clip> {
        let (limit, by) = (self.value("clip"), self.value("clip_by"));
        self.table.offer("clip_by", &CLIPS);
        if limit.is_none() {
            self.table.withhold("clip_by");
        }
        if let (None, Some(by)) = (&limit, &by) {
            by.report(Error::input("`clip_by` would be ignored without a limit").hint("set `clip` too"));
        }
        let make = by.map_or(Some(CLIPS[0].1), |by| self.table.check(by.choice(&CLIPS)));
        limit?.get().zip(make).map(|(Positive(limit), make)| make(limit))
    }

    fn value(&mut self, key: &'static str) -> Option<Value<'a>> {
        self.asked.push(key);
        let value = self.table.value(key).or_else(|| self.inherited.get(key).cloned())?;
        if let Some(inherited) = self.inherited.get(key).and_then(Value::span) {
            self.table.describe_default(key, &inherited.text().trim_matches(['"', '\'']));
        }
        self.values.insert(key, value.clone());
        Some(value)
    }

    fn required_value(&mut self, key: &'static str) -> Option<Value<'a>> {
        self.value(key).or_else(|| self.table.required_value(key))
    }

    fn get<T: FromValue>(&mut self, key: &'static str) -> Option<T> {
        self.table.describe::<T>(key);
        self.value(key)?.get()
    }

    fn get_or<T: FromValue + std::fmt::Display>(&mut self, key: &'static str, default: T) -> T {
        self.table.describe_default(key, &default);
        self.get(key).unwrap_or(default)
    }

    fn require<T: FromValue>(&mut self, key: &'static str) -> Option<T> {
        self.required_value(key)?.get()
    }

    fn flag(&mut self, key: &'static str) -> bool {
        self.get_or(key, true)
    }

    fn momentum(&mut self) -> f64 {
        self.get_or("momentum", Fraction(0.9)).0
    }

    fn variance_momentum(&mut self) -> f64 {
        self.get_or("variance_momentum", Fraction(0.999)).0
    }

    fn epsilon(&mut self) -> f64 {
        self.get_or("epsilon", NonNegative(1e-8)).0
    }
}

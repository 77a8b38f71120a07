//! Measured values: how they are named, written as JSON, and compared.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Phase, Report, Scope, Training};
use crate::network::Network;

/// A number that survives JSON even if it is not finite, as `"NaN"`, `"inf"` or `"-inf"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_finite() { serializer.serialize_f64(self.0) } else { serializer.collect_str(&self.0) }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberVisitor;
        impl Visitor<'_> for NumberVisitor {
            type Value = f64;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a number")
            }
            fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
                Ok(number)
            }
            fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
                Ok(number as f64)
            }
            fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
                Ok(number as f64)
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_any(NumberVisitor).map(Self)
    }
}

/// Four significant digits, for people.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.abs() {
            size if (1e-3..1e6).contains(&size) => {
                write!(f, "{:.*}", (3.0 - size.log10().floor()).max(0.0) as usize, self.0)
            }
            0.0 => f.write_str("0"),
            _ => write!(f, "{:.3e}", self.0),
        }
    }
}

/// Named values in a fixed order: the loss, then the metrics. In JSON, an object.
#[derive(Clone, Debug, Default)]
pub struct Metrics(pub Vec<(String, f64)>);

/// A metric without a value equals another without one.
impl PartialEq for Metrics {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |(own, other): ((&str, f64), (&str, f64))| {
            own == other || (own.0 == other.0 && own.1.is_nan() && other.1.is_nan())
        };
        self.0.len() == other.0.len() && self.iter().zip(other.iter()).all(is_same)
    }
}

impl Metrics {
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find(|&(known, _)| known == name).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, value)| (name.as_str(), *value))
    }

    fn set(&mut self, name: String, value: f64) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some(entry) => entry.1 = value,
            None => self.0.push((name, value)),
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each: Vec<_> = self.iter().map(|(name, value)| format!("{name} {}", Number(value))).collect();
        f.pad(&each.join("  "))
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(name, value)| (name, Number(value))))
    }
}

impl<'de> Deserialize<'de> for Metrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct MetricsVisitor;
        impl<'de> Visitor<'de> for MetricsVisitor {
            type Value = Metrics;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("numbers by name")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Metrics, A::Error> {
                let mut metrics = Vec::new();
                while let Some((name, Number(value))) = map.next_entry()? {
                    metrics.push((name, value));
                }
                Ok(Metrics(metrics))
            }
        }
        deserializer.deserialize_map(MetricsVisitor)
    }
}

/// A criterion in the summaries of one phase, written as `validation.error`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Score {
    pub phase: Phase,
    pub criterion: String,
}

impl Score {
    pub fn new(phase: Phase, criterion: impl Into<String>) -> Self {
        Self { phase, criterion: criterion.into() }
    }

    /// This score's value in `report`, if it has one.
    pub fn in_report(&self, report: &Report) -> Option<f64> {
        report.metrics.get(&self.criterion).filter(|_| (report.phase, report.scope) == (self.phase, Scope::Summary))
    }
}

impl std::str::FromStr for Score {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let (phase, criterion) = name.split_once('.').ok_or(())?;
        Ok(Self::new(Phase::ALL.into_iter().find(|known| known.name() == phase).ok_or(())?, criterion))
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.phase.name(), self.criterion)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Best {
    pub value: f64,
    pub step: u64,
}

/// The validation of the model that `keep_best` chose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub step: u64,
    pub metrics: Metrics,
}

/// Whether `value` is finite and better than `best` by more than `margin`.
pub(super) fn improves(value: f64, best: Option<f64>, higher_is_better: bool, margin: f64) -> bool {
    let gain = |best: f64| if higher_is_better { value - best } else { best - value };
    value.is_finite() && best.is_none_or(|best| gain(best) > margin)
}

/// The last and best value of every [`Score`] so far, by its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scores {
    pub last: Metrics,
    pub best: BTreeMap<String, Best>,
    /// The criteria for which higher is better.
    pub maximize: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Kept>,
    #[serde(skip)]
    pub kept_by: Option<Score>,
}

impl Scores {
    /// Takes from a run's settings which way is better, and which model is kept.
    pub fn follow(&mut self, training: &Training, network: &Network) {
        self.maximize = training.maximized(network);
        self.kept_by = training.keep_best.clone().filter(|score| score.phase == Phase::Validation);
    }

    pub fn record(&mut self, report: &Report) {
        for (criterion, value) in report.metrics.iter().filter(|_| report.scope == Scope::Summary) {
            let name = Score::new(report.phase, criterion).to_string();
            if improves(value, self.best.get(&name).map(|best| best.value), self.maximizes(criterion), 0.0) {
                self.best.insert(name.clone(), Best { value, step: report.step });
                if self.kept_by == Some(Score::new(report.phase, criterion)) {
                    self.kept = Some(Kept { step: report.step, metrics: report.metrics.clone() });
                }
            }
            self.last.set(name, value);
        }
    }

    pub fn maximizes(&self, criterion: &str) -> bool {
        self.maximize.iter().any(|name| name == criterion)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_order_and_every_value() {
        let values = [("z", 0.1 + 0.2), ("a", f64::NAN), ("b", f64::INFINITY), ("c", f64::NEG_INFINITY)];
        let json = serde_json::to_string(&Metrics(values.map(|(name, value)| (name.into(), value)).into())).unwrap();
        assert_eq!(json, r#"{"z":0.30000000000000004,"a":"NaN","b":"inf","c":"-inf"}"#);
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Metrics>(&json).unwrap()).unwrap(), json);
    }

    #[test]
    fn people_see_four_digits() {
        for (value, text) in
            [(0.0, "0"), (0.012345, "0.01235"), (-2.5, "-2.500"), (12345.6, "12346"), (1e-7, "1.000e-7")]
        {
            assert_eq!(Number(value).to_string(), text);
        }
    }
}

//! Reads a line of `metrics.jsonl` that differs from an earlier one only in its numbers.
//!
//! Nearly all lines do, and this is several times as fast as parsing them as JSON, which decides how soon long curves
//! show. A line that does not fit is left to the JSON parser.

use crate::train::{Number, Report};

#[derive(Clone, Copy)]
enum Field {
    Epoch,
    Step,
    Samples,
    Seconds,
    Metric(usize),
    LearningRate,
    WorstStep,
    WorstLoss,
}

pub(super) struct Pattern {
    /// The text before each number, and what the number is.
    parts: Vec<(Vec<u8>, Field)>,
    ending: Vec<u8>,
    report: Report,
}

impl Pattern {
    /// `report` is what `line` says. `None` if the line has escapes, or a number of unknown meaning.
    pub fn of(line: &[u8], report: Report) -> Option<Self> {
        let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
        let (mut table, mut key): (&[u8], &[u8]) = (b"", b"");
        while let Some(byte) = line.get(at) {
            match byte {
                b'"' => {
                    key = line[at + 1..].split(|&byte| byte == b'"').next()?;
                    at += key.len() + 1;
                }
                b'{' => table = key,
                b'}' => table = b"",
                b'-' | b'0'..=b'9' => {
                    parts.push((line[start..at].to_vec(), field(table, key, &report)?));
                    start = at + fast_float2::parse_partial::<f64, _>(&line[at..]).ok()?.1;
                    at = start - 1;
                }
                _ => {}
            }
            at += 1;
        }
        (!line.contains(&b'\\')).then(|| Self { parts, ending: line[start..].to_vec(), report })
    }

    pub fn read(&mut self, mut line: &[u8]) -> Option<&Report> {
        let report = &mut self.report;
        for (text, field) in &self.parts {
            line = line.strip_prefix(&text[..])?;
            match *field {
                Field::Epoch => report.epoch = whole(&mut line)?,
                Field::Step => report.step = whole(&mut line)?,
                Field::Samples => report.samples = whole(&mut line)?,
                Field::Seconds => report.seconds = real(&mut line)?,
                Field::Metric(index) => report.metrics.0[index].1 = real(&mut line)?,
                Field::LearningRate => report.learning_rate = Some(real(&mut line)?),
                Field::WorstStep => report.worst.as_mut()?.step = whole(&mut line)?,
                Field::WorstLoss => report.worst.as_mut()?.loss = Number(real(&mut line)?),
            }
        }
        (line == self.ending).then_some(report)
    }
}

fn field(table: &[u8], key: &[u8], report: &Report) -> Option<Field> {
    Some(match (table, key) {
        (b"", b"epoch") => Field::Epoch,
        (b"", b"step") => Field::Step,
        (b"", b"samples") => Field::Samples,
        (b"", b"seconds") => Field::Seconds,
        (b"", b"learning_rate") => Field::LearningRate,
        (b"metrics", _) => Field::Metric(report.metrics.iter().position(|(name, _)| name.as_bytes() == key)?),
        (b"worst", b"step") => Field::WorstStep,
        (b"worst", b"loss") => Field::WorstLoss,
        _ => return None,
    })
}

fn whole(text: &mut &[u8]) -> Option<u64> {
    let digits = text.split_off(..text.iter().position(|byte| !byte.is_ascii_digit()).filter(|&end| end > 0)?)?;
    digits.iter().try_fold(0u64, |number, digit| number.checked_mul(10)?.checked_add(u64::from(digit - b'0')))
}

fn real(text: &mut &[u8]) -> Option<f64> {
    let (number, length) = fast_float2::parse_partial(*text).ok()?;
    *text = &text[length..];
    Some(number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::train::{Metrics, Phase, Scope, Worst};

    fn line(name: &str, [epoch, step, samples]: [u64; 3], [seconds, loss, other]: [f64; 3]) -> (Vec<u8>, Report) {
        let report = Report {
            phase: Phase::Train,
            scope: Scope::Update,
            epoch,
            step,
            samples,
            seconds,
            metrics: Metrics(vec![("loss".into(), loss), (name.into(), other)]),
            learning_rate: Some(other),
            worst: Some(Worst { step: samples, loss: Number(seconds) }),
        };
        (serde_json::to_vec(&report).unwrap(), report)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_the_json_parser(name in "step|[a-c1{}:,-]{1,5}", wholes: [u64; 3], reals: [f64; 3], cut in 1..100usize) {
            let (first, report) = line(&name, [1, 2, 3], [0.5, -1e-9, 2.0]);
            let mut pattern = Pattern::of(&first, report).unwrap();
            let (second, report) = line(&name, wholes, reals);
            prop_assert_eq!(pattern.read(&second), Some(&report));
            prop_assert_eq!(pattern.read(&second[..second.len() - cut]), None);
            prop_assert_eq!(pattern.read(&line("another", wholes, reals).0), None);
        }
    }
}

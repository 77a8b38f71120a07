//! TensorBoard's event files: records that each hold an `Event`, of which only the fields for scalars are declared here.
//!
//! A record is its length (u64), that length's checksum (u32), its bytes, and their checksum; all little-endian.

use std::io::{self, BufReader, Read, Write};

use prost::Message;

use crate::run::files::LARGEST_RECORD_BYTES;

const FILE_VERSION: &str = "brain.Event:2";
/// `SessionLog.START`, which voids the earlier events from its step on.
const SESSION_START: i32 = 1;
/// Of `TensorProto.dtype`.
const FLOAT: i32 = 1;
const DOUBLE: i32 = 2;

#[derive(Message)]
pub(super) struct Event {
    #[prost(double, tag = "1")]
    pub wall_time: f64,
    #[prost(int64, tag = "2")]
    pub step: i64,
    #[prost(string, tag = "3")]
    file_version: String,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    /// How TensorFlow 2 writes scalars, and much else.
    #[prost(message, optional, boxed, tag = "8")]
    tensor: Option<Box<Tensor>>,
}

#[derive(Message)]
struct Tensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    /// Empty for a scalar.
    #[prost(bytes = "vec", tag = "2")]
    shape: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    content: Vec<u8>,
    #[prost(float, repeated, tag = "5")]
    floats: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    doubles: Vec<f64>,
}

impl Tensor {
    fn scalar(&self) -> Option<f32> {
        let content = &self.content[..];
        match self.dtype {
            _ if !self.shape.is_empty() => None,
            FLOAT => content.try_into().ok().map(f32::from_le_bytes).or(self.floats.first().copied()),
            DOUBLE => Some(content.try_into().ok().map(f64::from_le_bytes).or(self.doubles.first().copied())? as f32),
            _ => None,
        }
    }
}

impl Event {
    /// What a file begins with.
    pub fn opening(wall_time: f64) -> [Self; 2] {
        [
            Self { wall_time, file_version: FILE_VERSION.into(), ..Self::default() },
            Self { wall_time, session_log: Some(SessionLog { status: SESSION_START }), ..Self::default() },
        ]
    }

    pub fn of_scalars(wall_time: f64, step: u64, scalars: impl Iterator<Item = (String, f64)>) -> Self {
        let values =
            scalars.map(|(tag, value)| Value { tag, simple_value: Some(value as f32), tensor: None }).collect();
        Self { wall_time, step: step as i64, summary: Some(Summary { values }), ..Self::default() }
    }

    pub fn scalars(&self) -> impl Iterator<Item = (&str, f32)> {
        let values = self.summary.iter().flat_map(|summary| &summary.values);
        values.filter_map(|value| Some((&*value.tag, value.simple_value.or_else(|| value.tensor.as_ref()?.scalar())?)))
    }

    pub fn is_restart(&self) -> bool {
        self.session_log.as_ref().is_some_and(|log| log.status == SESSION_START)
    }

    pub fn write_to(&self, file: &mut impl Write) -> io::Result<()> {
        let bytes = self.encode_to_vec();
        let length = (bytes.len() as u64).to_le_bytes();
        [&length[..], &checksum(&length), &bytes, &checksum(&bytes)].iter().try_for_each(|part| file.write_all(part))
    }
}

/// Skips a damaged or huge event, and ends at a damaged length or a half-written record.
pub(super) fn read(file: impl Read, mut take: impl FnMut(&Event)) -> io::Result<()> {
    let (mut file, mut record) = (BufReader::with_capacity(1 << 16, file), Vec::new());
    let mut next = |length: u64, record: &mut Vec<u8>| {
        record.clear();
        if length > LARGEST_RECORD_BYTES {
            return io::copy(&mut file.by_ref().take(length), &mut io::sink()).map(|_| false);
        }
        file.by_ref().take(length).read_to_end(record).map(|read| read as u64 == length)
    };
    while next(12, &mut record)? {
        let Some(length) = verified(&record).and_then(|bytes| bytes.try_into().ok()) else { break };
        if next(u64::from_le_bytes(length).saturating_add(4), &mut record)? {
            verified(&record).and_then(|bytes| Event::decode(bytes).ok()).iter().for_each(&mut take);
        }
    }
    Ok(())
}

/// The bytes before the checksum, if it holds.
fn verified(bytes: &[u8]) -> Option<&[u8]> {
    bytes.split_last_chunk().filter(|(bytes, sum)| checksum(bytes) == **sum).map(|(bytes, _)| bytes)
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_loses_events_but_never_alters_one() {
        let mut file = Vec::new();
        for step in 0..3 {
            Event::of_scalars(1.5, step, [("loss".into(), step as f64)].into_iter()).write_to(&mut file).unwrap();
        }
        let points = |bytes: &[u8]| {
            let mut points = Vec::new();
            read(bytes, |event| points.extend(event.scalars().map(|(_, value)| (event.step, value)))).unwrap();
            points
        };
        let whole = points(&file);
        assert_eq!(whole, [(0, 0.0), (1, 1.0), (2, 2.0)]);
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 0x40;
            for left in [points(&flipped), points(&file[..at])] {
                assert!(left.len() < 3 && left.iter().all(|point| whole.contains(point)), "{at}: {left:?}");
            }
        }
    }
}

//! A safetensors file that is written straight from the values it names, a piece at a time, so that saving takes no
//! memory of its own. Equal values give equal bytes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use candle_core::{DType, Tensor};
use safetensors::View;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::diag::{Error, Result};
use crate::graph::{Stored, parts};

const HEADER_ALIGNMENT: usize = 8;

/// Where a tensor of the file comes from.
pub enum Content {
    /// Read when the file is written.
    Stored(Arc<Stored>),
    Fixed(Tensor),
}

impl Content {
    fn layout(&self) -> (DType, &[usize]) {
        match self {
            Self::Stored(stored) => (stored.dtype(), stored.shape()),
            Self::Fixed(tensor) => (tensor.dtype(), tensor.dims()),
        }
    }

    fn pieces(&self) -> impl Iterator<Item = Result<Tensor>> {
        parts(self.layout().1.iter().product()).map(move |part| match self {
            Self::Stored(stored) => stored.part(part.start, part.len()),
            Self::Fixed(tensor) => Ok(tensor.flatten_all()?.narrow(0, part.start, part.len())?),
        })
    }
}

pub struct TensorFile {
    header: Vec<u8>,
    /// In the order of the file.
    tensors: Vec<(String, Content)>,
    data_bytes: usize,
}

impl TensorFile {
    /// `metadata` is one key and its value.
    pub fn new(mut tensors: Vec<(String, Content)>, metadata: Option<(String, String)>) -> Result<Self> {
        // With the widest type first, every tensor is aligned.
        tensors.sort_by_cached_key(|(name, content)| {
            (Reverse(safetensors::Dtype::from(content.layout().0)), name.clone())
        });
        let mut data_bytes = 0;
        let describe = |(name, content): &(String, Content)| {
            let ((dtype, shape), start) = (content.layout(), data_bytes);
            data_bytes += shape.iter().product::<usize>() * dtype.size_in_bytes();
            (name.clone(), TensorInfo { dtype: dtype.into(), shape: shape.into(), data_offsets: (start, data_bytes) })
        };
        let index = Metadata::new(metadata.map(|entry| HashMap::from([entry])), tensors.iter().map(describe).collect());
        let mut json = serde_json::to_vec(&index.map_err(failed)?).map_err(failed)?;
        json.resize(json.len().next_multiple_of(HEADER_ALIGNMENT), b' ');
        Ok(Self { header: [&(json.len() as u64).to_le_bytes(), &json[..]].concat(), tensors, data_bytes })
    }

    pub fn length_bytes(&self) -> usize {
        self.header.len() + self.data_bytes
    }

    pub fn write_to(&self, output: &mut impl Write) -> io::Result<()> {
        output.write_all(&self.header)?;
        let mut pieces = self.tensors.iter().flat_map(|(_, content)| content.pieces());
        pieces.try_for_each(|piece| output.write_all(&piece.map_err(io::Error::other)?.data()))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.length_bytes());
        self.write_to(&mut bytes).map_err(failed)?;
        Ok(bytes)
    }

    /// The names of the tensors that hold a NaN or an infinity.
    pub fn non_finite(&self) -> Result<Vec<&str>> {
        let mut names = Vec::new();
        for (name, content) in &self.tensors {
            if !content.pieces().try_fold(true, |all, piece| is_finite(&piece?).map(|finite| all && finite))? {
                names.push(name.as_str());
            }
        }
        Ok(names)
    }
}

fn is_finite(piece: &Tensor) -> Result<bool> {
    // Folding, unlike `all`, has no early exit and so is vectorized.
    Ok(match piece.dtype() {
        DType::F32 => piece.to_vec1::<f32>()?.iter().fold(true, |all, value| all & value.is_finite()),
        DType::F64 => piece.to_vec1::<f64>()?.iter().fold(true, |all, value| all & value.is_finite()),
        _ => true,
    })
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::run(cause.to_string())
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::graph::{Initializer, Role, Store};
    use crate::seed::Seed;

    #[test]
    fn the_bytes_are_those_that_the_safetensors_library_writes() {
        let piece = parts(1 << 30).next().unwrap().len();
        let mut values: Vec<f32> = (0..2 * piece + 6).map(|index| index as f32).collect();
        values[piece + 1] = f32::INFINITY;
        let large = Tensor::from_vec(values, (2, piece + 3), &Device::Cpu).unwrap();
        let zero = Initializer::Constant(0.0);
        let stored = Store::default().declare("b", Role::Parameter, large.dims(), DType::F32, zero, Seed(1)).unwrap();
        stored.set_value(&large).unwrap();
        let fixed = [("z", Tensor::new(&[7i64], &Device::Cpu)), ("a", Tensor::new(0.5f32, &Device::Cpu))];
        let fixed = fixed.map(|(name, tensor)| (name.to_owned(), tensor.unwrap()));
        let metadata = ("key".to_owned(), "value".to_owned());

        let contents = fixed.clone().map(|(name, tensor)| (name, Content::Fixed(tensor))).into_iter();
        let contents = contents.chain([("b".into(), Content::Stored(stored))]).collect();
        let file = TensorFile::new(contents, Some(metadata.clone())).unwrap();
        let expected = safetensors::serialize(fixed.into_iter().chain([("b".into(), large)]), Some([metadata].into()));
        let expected = expected.unwrap();
        assert!(file.to_bytes().unwrap() == expected && file.length_bytes() == expected.len());
        assert_eq!(file.non_finite().unwrap(), ["b"]);
    }
}

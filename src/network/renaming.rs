//! Starting values from a safetensors file that has other names and layouts than the network.

use std::collections::HashSet;

use candle_core::safetensors::Load;
use candle_core::{D, DType, Device, Tensor};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;

use super::file::{Loaded, damaged};
use super::{Network, Variable};
use crate::diag::{Error, Result, Span, bail};

/// Where some of a network's stored variables find their values. The steps of the layout apply in the order of the fields.
#[derive(Clone, Debug, Default)]
pub struct Renaming {
    /// The variables' names, in which each `*` stands for any text.
    pub pattern: String,
    /// The tensors to add up. Each `*` stands for what that of `pattern` did, in order.
    pub sources: Vec<String>,
    /// Axis `i` of the variable is axis `axes[i]` of the tensor.
    pub axes: Option<Vec<usize>>,
    /// The last axis is cut into equal parts, and these are taken in this order.
    pub parts: Option<Vec<usize>>,
    pub reshapes: bool,
    pub span: Option<Span>,
}

impl Network {
    /// Sets the stored variables that the safetensors file `bytes` has, converting the dtype. Each takes what the first
    /// renaming that finds something gives it, or else the tensor of its own name. A wrong shape is an error, and so is a
    /// renaming that finds nothing.
    pub fn load_renamed(&self, bytes: &[u8], renamings: &[Renaming]) -> Result<Loaded> {
        let (file, mut report) = (SafeTensors::deserialize(bytes).map_err(damaged)?, Loaded::default());
        let (mut read, mut applied, plain) = (HashSet::new(), HashSet::new(), Renaming::default());
        for variable in self.stored() {
            let name = variable.name();
            let renamed = renamings.iter().filter_map(|renaming| Some((renaming, renaming.sources_of(name)?)));
            let is_there = |(_, sources): &(_, Vec<String>)| sources.iter().all(|source| file.tensor(source).is_ok());
            let Some((renaming, sources)) = renamed.chain([(&plain, vec![name.into()])]).find(is_there) else {
                report.missing.push(name.into());
                continue;
            };
            renaming.load(&file, &sources, &variable).map_err(|error| error.at(renaming.span.clone()))?;
            report.loaded.push(name.into());
            applied.insert(&renaming.pattern);
            read.extend(sources);
        }
        let idle = renamings.iter().filter(|renaming| !applied.contains(&renaming.pattern));
        Error::unless_empty(idle.flat_map(|renaming| renaming.finds_nothing(self, &file).diagnostics).collect())?;
        report.unused = file.names().into_iter().filter(|name| !read.contains(*name)).map(str::to_owned).collect();
        report.unused.sort();
        Ok(report)
    }
}

impl Renaming {
    fn sources_of(&self, name: &str) -> Option<Vec<String>> {
        let stars = captures(&self.pattern, name)?;
        let fill = |source: &String| {
            let fillings = stars.iter().copied().take(source.matches('*').count()).chain(std::iter::repeat(""));
            source.split('*').zip(fillings).flat_map(|(piece, filling)| [piece, filling]).collect()
        };
        Some(self.sources.iter().map(fill).collect())
    }

    fn load(&self, file: &SafeTensors, sources: &[String], variable: &Variable) -> Result<()> {
        let convert = |source: &String, view: TensorView| {
            // candle never returns from turning eight-bit floats into f64.
            let widen = |it: Tensor| if it.dtype() == DType::F8E4M3 { it.to_dtype(DType::F32) } else { Ok(it) };
            let tensor = view.load(&Device::Cpu).and_then(|it| widen(it)?.to_dtype(variable.dtype().storage()));
            tensor.map_err(|error| Error::input(format!("`{source}` cannot be read: {error}")))
        };
        let first = file.tensor(&sources[0]).map_err(damaged)?;
        if (sources.len(), &self.axes, &self.parts) == (1, &None, &None) && first.shape() == variable.shape() {
            let bits = first.dtype().bitsize();
            return variable.storage()?.set_parts(|part| {
                let bytes = &first.data()[part.start * bits / 8..part.end * bits / 8];
                convert(&sources[0], TensorView::new(first.dtype(), vec![part.len()], bytes).map_err(damaged)?)
            });
        }
        let read = |source: &String| convert(source, file.tensor(source).map_err(damaged)?);
        let mut sum = read(&sources[0])?;
        for source in &sources[1..] {
            let other_shape = |_| Error::input(format!("`{source}` has another shape than `{}`", sources[0]));
            sum = (sum + read(source)?).map_err(other_shape)?;
        }
        let value =
            self.arrange(sum, variable.shape()).map_err(|error| error.within(format_args!("`{}`", sources[0])))?;
        variable.set_value(&value).map_err(|error| match value.dims().iter().rev().eq(variable.shape()) {
            true => error.hint("in `training.init.names`, `axes = [1, 0]` transposes a matrix"),
            false => error,
        })
    }

    fn arrange(&self, mut value: Tensor, shape: &[usize]) -> Result<Tensor> {
        if let Some(axes) = &self.axes {
            if axes.len() != value.rank() {
                bail!("`axes` orders {} axes, but the shape is {:?}", axes.len(), value.dims());
            }
            value = value.permute(&axes[..])?;
        }
        if let Some(parts) = &self.parts {
            if !value.dims().last().is_some_and(|&length| length > 0 && length.is_multiple_of(parts.len())) {
                bail!("the last axis of {:?} cannot be cut into {} equal parts", value.dims(), parts.len());
            }
            let pieces = value.chunk(parts.len(), D::Minus1)?;
            value = Tensor::cat(&parts.iter().map(|&part| &pieces[part]).collect::<Vec<_>>(), D::Minus1)?;
        }
        Ok(if self.reshapes { value.reshape(shape).unwrap_or(value) } else { value }.contiguous()?)
    }

    fn finds_nothing(&self, network: &Network, file: &SafeTensors) -> Error {
        let stored = network.stored();
        let mut sources = stored.iter().filter_map(|variable| self.sources_of(variable.name())).peekable();
        let error = match sources.peek().map(|sources| sources.iter().find(|source| file.tensor(source).is_err())) {
            None => Error::input(format!("no parameter is called `{}`", self.pattern))
                .suggest(&self.pattern, stored.iter().map(Variable::name)),
            Some(Some(absent)) => {
                Error::input(format!("the file has no tensor `{absent}`")).suggest(absent, file.names())
            }
            Some(None) => Error::input(format!("earlier lines take all parameters that `{}` names", self.pattern))
                .hint("put the more particular line first"),
        };
        error.at(self.span.clone())
    }
}

/// What each `*` of `pattern` stands for in `name`: as little as it can.
fn captures<'a>(pattern: &str, name: &'a str) -> Option<Vec<&'a str>> {
    let Some((first, others)) = pattern.split_once('*') else { return (pattern == name).then(Vec::new) };
    let mut between: Vec<&str> = others.split('*').collect();
    let (mut rest, mut stars) = (name.strip_prefix(first)?.strip_suffix(between.pop()?)?, Vec::new());
    for piece in between {
        let (star, after) = rest.split_once(piece)?;
        stars.push(star);
        rest = after;
    }
    stars.push(rest);
    Some(stars)
}

//! From the arguments of a convolution or a pooling to the geometry of its window, padded as CNTK pads or by
//! a number of cells.

use super::{Arg, Call, check_size};
use crate::diag::{Error, Result, bail};
use crate::graph::{Var, elements};
use crate::kernels::{Slide, Window};

/// Kernels lay the padding out in memory, so a window cannot reach arbitrarily far beyond the data.
const MOST_SPANNED_CELLS: usize = 1 << 24;

/// How a window moves along one axis, before the axis's length is known.
#[derive(Clone, Copy)]
pub struct Pace {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub is_padded: bool,
    /// The cells of padding on either side, unless it `is_padded`.
    pub margin: usize,
}

impl Pace {
    pub fn over(self, input: usize, keeps_overhang: bool) -> Result<Slide> {
        let Self { size, stride, dilation, is_padded, margin } = self;
        let mut slide = Slide { input, output: input.div_ceil(stride), size, stride, dilation, before: 0 };
        check_size(&[slide.span()])?;
        if is_padded {
            slide.before = ((slide.span() - 1) / 2) as isize - ((input - 1) % stride / 2) as isize;
            return Ok(slide);
        }
        let Some(room) = (input + 2 * margin).checked_sub(slide.span()) else {
            return Err(Error::input(format!(
                "a window that spans {} cells does not fit an axis of {input}",
                slide.span()
            ))
            .hint("pad, or use a smaller window"));
        };
        slide.before = margin as isize;
        // A last window may overhang, but it must start on the data.
        slide.output = if keeps_overhang { (room.div_ceil(stride) + 1).min(slide.output) } else { room / stride + 1 };
        Ok(slide)
    }

    /// The length of the image that gives `output` windows.
    pub fn image_length(self, output: usize) -> usize {
        ((output - 1) * self.stride)
            .saturating_add(if self.is_padded { 1 } else { (self.size - 1).saturating_mul(self.dilation) + 1 })
            .saturating_sub(2 * self.margin)
    }
}

/// One value for each of `rank` spatial axes. A single one holds for all, and one for the channel axis is dropped.
pub fn per_axis<T: Copy>(call: &Call, name: &str, values: Vec<T>, rank: usize) -> Result<Vec<T>> {
    match values.len() {
        1 => Ok(vec![values[0]; rank]),
        count if count == rank || count == rank + 1 => Ok(values[count - rank..].into()),
        _ => Err(call.wrong(name, &format!("one value, or one for each of the {rank} spatial axes"))),
    }
}

/// From the window's `sizes`, the arguments `strides` and `dilation`, and the one called `padding`.
pub fn paces(call: &Call, sizes: &[usize], padding: &str) -> Result<Vec<Pace>> {
    let listed = |name: &str, default: Vec<usize>| {
        per_axis(call, name, call.optional(name, Call::sizes)?.unwrap_or(default), sizes.len())
    };
    let (strides, dilations) = (listed("strides", sizes.into())?, listed("dilation", vec![1])?);
    let one = |arg: &Arg| match (arg, arg.integer().and_then(|cells| usize::try_from(cells).ok())) {
        (Arg::Bool(is_padded), _) => Some((*is_padded, 0)),
        (_, cells) => {
            cells.filter(|&cells| padding == "pad" && cells <= MOST_SPANNED_CELLS).map(|cells| (false, cells))
        }
    };
    let what = if padding == "pad" {
        "true, false, a number of cells, or a list of them"
    } else {
        "true, false or a list of them"
    };
    let padded =
        per_axis(call, padding, call.read(padding, what, |arg| arg.items().iter().map(one).collect())?, sizes.len())?;
    if call.has("sharing") && call.flags("sharing")?.contains(&false) {
        bail!("filters that are not shared along an axis are not supported");
    }
    Ok((0..sizes.len())
        .map(|axis| Pace {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            is_padded: padded[axis].0,
            margin: padded[axis].1,
        })
        .collect())
}

pub fn window(paces: &[Pace], input: &[usize], keeps_overhang: bool) -> Result<Window> {
    let slides = paces.iter().zip(input).map(|(pace, &length)| pace.over(length, keeps_overhang));
    let window = Window(slides.collect::<Result<_>>()?);
    check_size(&window.input())?;
    check_size(&window.output())?;
    let spans: Vec<usize> = window.0.iter().map(|slide| slide.span()).collect();
    if elements(&spans) > MOST_SPANNED_CELLS || check_size(&[window.output(), window.size()].concat()).is_err() {
        return Err(
            Error::input(format!("windows that span {spans:?} cells are too large")).hint("use a smaller window")
        );
    }
    Ok(window)
}

pub fn image<'g>(call: &Call<'_, 'g>, name: &str) -> Result<Var<'g>> {
    Some(call.node(name)?.dense())
        .filter(|x| (2..=4).contains(&x.rank()))
        .ok_or_else(|| call.wrong(name, "channels followed by 1 to 3 spatial axes, such as [1, 28, 28]"))
}

/// The image, and the paces of a layer over it.
pub fn layer<'g>(call: &Call<'_, 'g>) -> Result<(Var<'g>, Vec<Pace>)> {
    let x = image(call, "x")?;
    Ok((x, paces(call, &per_axis(call, "size", call.sizes("size")?, x.rank() - 1)?, "pad")?))
}

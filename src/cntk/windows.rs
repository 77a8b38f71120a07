//! Convolution and pooling.

use super::formula::{Formula, alike, list, unless};
use super::message::Value;
use super::saved::{Id, Node};
use crate::diag::{Result, bail};

/// How a window moves. Each list has an item for each spatial axis.
pub struct Geometry {
    pub size: Vec<i64>,
    pub is_transposed: bool,
    strides: Vec<i64>,
    dilation: Vec<i64>,
    is_padded: Vec<bool>,
    /// The cells before and after that are added explicitly, as in models from BrainScript.
    margins: Vec<[i64; 2]>,
    groups: i64,
    output: Vec<i64>,
}

/// The items for the last `rank` axes. A single one holds for all.
fn spatial(value: &Value, rank: usize, default: i64) -> Vec<i64> {
    match value.per_axis() {
        items if items.len() == 1 => vec![items[0]; rank],
        items => (0..rank).rev().map(|back| items.iter().rev().nth(back).copied().unwrap_or(default)).collect(),
    }
}

impl Geometry {
    fn new(node: &Node, size: Vec<i64>) -> Self {
        let of = |key: &str, default: i64| spatial(node.attributes.get(key), size.len(), default);
        let is_padded: Vec<bool> = of("autoPadding", 0).into_iter().map(|flag| flag != 0).collect();
        let margins = of("lowerPad", 0).into_iter().zip(of("upperPad", 0)).zip(&is_padded);
        Self {
            is_transposed: node.attributes.get("transpose").flag(),
            strides: of("strides", 1),
            dilation: of("dilation", 1),
            margins: margins
                .map(|((before, after), &is_padded)| if is_padded { [0, 0] } else { [before, after] })
                .collect(),
            is_padded,
            groups: node.attributes.get("groups").integer().max(1),
            output: of("outputShape", 0),
            size,
        }
    }

    pub fn of_convolution(node: &Node) -> Result<Self> {
        if node.attributes.get("sharing").per_axis().contains(&0) {
            bail!("filters that are not shared along an axis are not supported");
        }
        // Older files lack the filters' shape, but their strides have an item for each axis too.
        let key = if node.attributes.has("kernelShape") { "kernelShape" } else { "strides" };
        Ok(Self::new(node, node.attributes.get(key).per_axis().into_iter().skip(1).collect()))
    }

    fn has_margins(&self) -> bool {
        self.margins.iter().any(|&margins| margins != [0, 0])
    }

    fn has_output_shape(&self) -> bool {
        self.is_transposed && self.output.iter().all(|&length| length > 0)
    }

    pub fn suits_layer(&self) -> bool {
        let is_dilated = self.dilation.iter().any(|&step| step != 1);
        !(self.has_margins() || self.has_output_shape() || (self.is_transposed && is_dilated))
    }

    /// The arguments that are not at their defaults, with the padding under the keyword `padding`.
    pub fn pace(&self, padding: &str, default: &str) -> String {
        unless("strides", alike(&self.strides), "1")
            + &unless(padding, alike(&self.is_padded), default)
            + &unless("dilation", alike(&self.dilation), "1")
            + &unless("groups", self.groups, "1")
    }

    /// An image with its channels and its explicit margins.
    fn framed(&self, image: &str, filling: &str) -> String {
        if !self.has_margins() {
            return image.into();
        }
        let pattern = list([[0, 0]].iter().chain(&self.margins).map(list));
        format!("pad({image}, {pattern}{})", unless("constant_value", filling, "0"))
    }
}

pub fn convolution(node: &Node, weights: Id, x: Id, is_sequential: bool) -> Result<Formula> {
    let geometry = Geometry::of_convolution(node)?;
    let pace = geometry.pace("auto_padding", "true") + &unless("sequential", is_sequential, "false");
    if !geometry.is_transposed {
        return Ok(format!("convolution({weights}, {}{pace})", geometry.framed(&x.to_string(), "0")).into());
    }
    let output =
        if geometry.has_output_shape() { unless("output_shape", list(&geometry.output), "") } else { "".into() };
    if !geometry.has_margins() {
        return Ok(format!("convolution_transpose({weights}, {x}{pace}{output})").into());
    }
    let axes = list(1..=geometry.size.len());
    let (begins, ends) =
        (geometry.margins.iter().map(|pair| pair[0]), geometry.margins.iter().map(|pair| pair[1].saturating_neg()));
    Ok(format!("slice(convolution_transpose({weights}, {x}{pace}), {axes}, {}, {})", list(begins), list(ends)).into())
}

pub fn pooling(node: &Node, x: Id) -> Formula {
    let attributes = &node.attributes;
    let (is_max, window) =
        (attributes.get("poolingType").integer() == 0, attributes.get("poolingWindowShape").per_axis());
    if window.iter().any(|&length| length < 0) {
        // The window is the whole image, whose size is free.
        return format!("{}({x}, [-2, -1])", if is_max { "reduce_max" } else { "reduce_mean" }).into();
    }
    let (geometry, counts_padding) = (Geometry::new(node, window), attributes.get("includePad").flag());
    let pooled = |image: String| {
        let options = geometry.pace("auto_padding", "false")
            + &unless("ceil_out_dim", attributes.get("ceilOutDim").flag(), "false")
            + &unless("include_pad", counts_padding, "false");
        let (kind, filling) = if is_max { ("max", "-1 / 0") } else { ("average", "0") };
        format!("pooling({}, '{kind}', {}{options})", geometry.framed(&image, filling), list(&geometry.size))
    };
    match is_max || counts_padding || !geometry.has_margins() {
        true => pooled(x.to_string()),
        false => format!("element_divide({}, {})", pooled(x.to_string()), pooled(format!("ones_like({x})"))),
    }
    .into()
}

pub fn unpooling(node: &Node, x: Id, image: Id) -> Result<Formula> {
    let geometry = Geometry::new(node, node.attributes.get("unpoolingWindowShape").per_axis());
    if geometry.has_margins() {
        bail!("unpooling with explicit margins is not supported");
    }
    Ok(format!("unpooling({x}, {image}, 'max', {}{})", list(&geometry.size), geometry.pace("auto_padding", "false"))
        .into())
}

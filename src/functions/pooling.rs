//! Pooling, as layers and as CNTK's functions. Users see channels first; the primitive takes them last.

use std::collections::HashSet;

use super::windows::{image, layer, paces, window};
use super::{Call, Function, function};
use crate::diag::Result;
use crate::graph::{Rows, Type, Var, elements};
use crate::kernels::Window;
use crate::ops::{Meaning, Pooling};

const POOL: &str = "x, size, strides=size, pad=false";

pub const FUNCTIONS: &[Function] = &[
    function("max_pool", POOL, "The largest value in each window.", |c| pool(c, Pooling::Max)),
    function(
        "avg_pool",
        POOL,
        "The mean of each window: of its real cells with `pad=true`, and of all where `pad` is a number, as in PyTorch.",
        |c| pool(c, Pooling::Sum),
    ),
    function("global_avg_pool", "x", "The mean over all spatial axes, which keep the length 1.", |c| {
        image(c, "x").map(|x| x.mean(&x.all_axes()[1..]))
    }),
    function(
        "pooling",
        "operand, pooling_type, pooling_window_shape, strides=[1], auto_padding=[false], ceil_out_dim=false, \
         include_pad=false",
        "`'max'` or `'average'` pooling over the last axes.",
        pooling,
    ),
    function(
        "unpooling",
        "operand, pooling_input, unpooling_type, unpooling_window_shape, strides=[1], auto_padding=[false]",
        "Puts each value where its window of `pooling_input` is largest. Of several for one cell, the last stays.",
        unpooling,
    ),
];

/// Pools the last axes of `x`; all others together are its channels.
fn pooled<'g>(x: Var<'g>, window: &Window, pooling: Pooling, counts_padding: bool) -> Result<Var<'g>> {
    let leading = &x.shape()[..x.rank() - window.0.len()];
    let image = x.with_shape(&[vec![elements(leading)], window.input()].concat()).channels_last();
    let mut y = if pooling == Pooling::Max { image.max_pool(window) } else { image.pool(window, pooling, None) };
    if pooling == Pooling::Sum {
        let has_padding = window.0.iter().any(|slide| {
            slide.before > 0
                || ((slide.output - 1) * slide.stride + slide.span()) as isize - slide.before > slide.input as isize
        });
        let real_cells = || {
            x.graph
                .number(1.0)
                .expand(&Type::dense(Rows::One, [window.input(), vec![1]].concat()))
                .map(|ones| ones.pool(window, pooling, None))
        };
        y = if has_padding && !counts_padding { y / real_cells()? } else { y / window.taps() as f64 };
    }
    y.channels_first().reshape(&[leading, &window.output()].concat())
}

fn pool<'g>(call: &Call<'_, 'g>, pooling: Pooling) -> Result<Var<'g>> {
    let (x, paces) = layer(call)?;
    if paces.iter().any(|pace| 2 * pace.margin > pace.size) {
        return Err(call.wrong("pad", "at most half of the window"));
    }
    pooled(x, &window(&paces, &x.shape()[1..], false)?, pooling, paces.iter().any(|pace| pace.margin > 0))
}

fn given_window(call: &Call, x: Var, name: &str, keeps_overhang: bool) -> Result<Window> {
    let sizes = call.sizes(name)?;
    let leading = x
        .rank()
        .checked_sub(sizes.len())
        .filter(|_| !sizes.is_empty())
        .ok_or_else(|| call.wrong(name, &format!("a window over the last axes of {:?}", x.shape())))?;
    window(&paces(call, &sizes, "auto_padding")?, &x.shape()[leading..], keeps_overhang)
}

fn pooling<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("operand")?.dense();
    let window = given_window(call, x, "pooling_window_shape", call.flag("ceil_out_dim")?)?;
    pooled(
        x,
        &window,
        call.choice("pooling_type", &[("max", Pooling::Max), ("average", Pooling::Sum)])?,
        call.flag("include_pad")?,
    )
}

fn unpooling<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    call.choice("unpooling_type", &[("max", ())])?;
    let [values, image] = super::on_same_rows([call.node("operand")?.dense(), call.node("pooling_input")?.dense()])?;
    let window = given_window(call, image, "unpooling_window_shape", false)?;
    let channels = image.width() / window.input_cells();
    let cells = image.with_shape(&[vec![channels], window.input()].concat()).channels_last();
    let winners = cells.pool(&window, Pooling::Max, None).winners();
    let values =
        values.reshape(&[vec![channels], window.output()].concat()).map_err(|error| call.blame("operand", error))?;
    let overlaps = window.0.iter().any(|slide| slide.stride < slide.span());
    let values = values.channels_last();
    let kept = if overlaps { values.only_where(last_claims(winners, &window)) } else { values };
    let spread = kept.pool(&window, Pooling::ToWinners, Some(winners.stop_gradient()));
    spread.meaning(Meaning::Unpool(window), &[values, cells]).channels_first().reshape(&image.shape())
}

/// 1 for each window whose winner is not that of a later window too.
fn last_claims<'g>(winners: Var<'g>, window: &Window) -> Var<'g> {
    let (window, width) = (window.clone(), winners.width());
    let claims = winners.graph.on_host("unpooling", &[winners], winners.ty(), true, move |host| {
        let (cells, channels): (Vec<u32>, _) = (window.cells().collect(), width / window.output_cells());
        let (mut taken, mut claims) = (HashSet::new(), host.inputs[0].clone());
        for (at, claim) in claims.iter_mut().enumerate().rev() {
            let cell = cells[at % width / channels * window.taps() + *claim as usize];
            *claim = f64::from(taken.insert((at / width, cell, at % channels)));
        }
        Ok(claims)
    });
    claims.stop_gradient()
}

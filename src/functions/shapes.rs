//! Reshaping, slicing, joining and indexing along static axes, and matrix products.

use super::call::MOST_AXES;
use super::{Arg, Call, Function, check_size, function, other_function};
use crate::diag::{Error, Result, bail};
use crate::graph::{Rows, Type, Var, broadcast, elements, padded_to_rank};
use crate::ops::{Link, Meaning, Route, concat};

/// The value of `infer_input_rank_to_map` with which CNTK sums a product over the sequence axis.
const SUM_OVER_STEPS: isize = -2;

pub const FUNCTIONS: &[Function] = &[
    function(
        "times",
        "left, right, output_rank=1, infer_input_rank_to_map=-1",
        "The matrix product: it keeps the last `output_rank` axes of `right`, and sums its others against the last \
         ones of `left`. So a vector on the right gives an outer product: `times_transpose` has the inner one. \
         `infer_input_rank_to_map=-2` also sums over the steps.",
        times,
    ),
    other_function(
        "size",
        "x",
        "The number of values in a sample of `x`, as a plain number: `dense(h, size(label))`.",
        |c| Ok(Arg::Number(c.node("x")?.width() as f64)),
    ),
    function(
        "times_transpose",
        "left, right",
        "`left` times the transpose of the matrix or vector `right`.",
        times_transpose,
    ),
    function(
        "reshape",
        "x, shape, begin_axis=None, end_axis=None",
        "Replaces the axes from `begin_axis` to before `end_axis` with `shape`, in which one length may be -1.",
        reshape,
    ),
    function(
        "flatten",
        "x, axis=None",
        "A matrix whose rows are the axes before `axis`, and whose columns are the others. An `axis` of -1 is the \
         place after the last.",
        |c| {
            let x = c.node("x")?;
            let rows = elements(&x.shape()[..c.optional("axis", |c, name| c.axis(name, x.rank() + 1))?.unwrap_or(0)]);
            x.reshape(&[rows, x.width() / rows])
        },
    ),
    function("expand_dims", "x, axis", "Inserts an axis of length 1, as NumPy does.", |c| {
        let mut shape = c.node("x")?.shape();
        shape.insert(c.axis("axis", shape.len() + 1)?, 1);
        c.node("x")?.reshape(&shape)
    }),
    function("squeeze", "x, axes=None", "Drops the given axes of length 1, or all of them.", squeeze),
    function("transpose", "x, perm", "Reorders the axes: axis `i` of the result is axis `perm[i]` of `x`.", transpose),
    function("swapaxes", "x, axis1=0, axis2=1", "Swaps two axes.", |c| {
        let mut order = c.node("x")?.all_axes();
        let rank = order.len();
        order.swap(c.axis("axis1", rank)?, c.axis("axis2", rank)?);
        Ok(c.node("x")?.transpose(&order))
    }),
    function(
        "slice",
        "x, axis, begin_index, end_index, strides=None",
        "A range along one axis or several. Negative indices count from the end, an `end_index` of 0 is the end, and \
         a negative stride reverses the range.",
        slice,
    ),
    function(
        "splice",
        "*inputs, axis=-1",
        "Joins the operands along `axis`, and broadcasts them along the others.",
        splice,
    ),
    function(
        "pad",
        "x, pattern, mode='constant', constant_value=0",
        "Adds `[before, after]` cells to each axis: `'constant'`, `'reflect'` or `'symmetric'`.",
        pad,
    ),
    function(
        "gather",
        "reference, indices, axis=None",
        "The slices of `reference` at `indices` along `axis`, the first if it is left out.",
        gather,
    ),
    function(
        "one_hot",
        "x, num_classes, sparse_output=false, axis=-1",
        "A new axis with 1 at each index of `x`, and 0 elsewhere.",
        one_hot,
    ),
    function(
        "eye_like",
        "x, sparse_output=true",
        "The identity matrix in the shape of `x`: a matrix without dynamic axes, or a vector for each sample.",
        eye_like,
    ),
    other_function("combine", "*operands", "The operands as several results, to be indexed.", |c| {
        c.nodes("operands").map(Arg::nodes)
    }),
];

/// A place between static axes, from 0 to `rank`.
fn boundary(call: &Call, name: &str, rank: usize) -> Result<usize> {
    if call.integer(name)? == rank as isize { Ok(rank) } else { call.axis(name, rank) }
}

fn times<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (left, right) = (call.node("left")?, call.node("right")?);
    let (left_shape, right_shape) = (left.shape(), right.shape());
    let output_rank = call.count("output_rank")?;
    let (inner, outer) = right_shape.split_at(right_shape.len().saturating_sub(output_rank));
    let Some(leading) = left_shape.strip_suffix(inner) else {
        call.scope.likely_shape.set(Some(outer.into()));
        let message = format!("the shapes {left_shape:?} and {right_shape:?} cannot be multiplied");
        return Err(Error::input(message).hint(format!("the left one must end in {inner:?}")));
    };
    let product = left
        .with_shape(&[leading, &[elements(inner)]].concat())
        .times(right.with_shape(&[elements(inner), elements(outer)]), false)?;
    let product = product.reshape(&[leading, outer].concat())?;
    if call.integer("infer_input_rank_to_map")? == SUM_OVER_STEPS {
        return product.sequence_axis().and_then(|_| super::sequence::sum(product));
    }
    Ok(product)
}

fn times_transpose<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let right = call.node("right")?;
    if right.rank() > 2 {
        return Err(call.wrong("right", "a matrix or a vector"));
    }
    let shape = padded_to_rank(&right.shape(), 2);
    call.scope.likely_shape.set(Some(vec![shape[0]]));
    call.node("left")?.times(right.with_shape(&shape), true)
}

fn reshape<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?;
    let (old, bound) = (x.shape(), |name| call.optional(name, |call, name| boundary(call, name, x.rank())));
    let (begin, end) = (bound("begin_axis")?.unwrap_or(0), bound("end_axis")?.unwrap_or(x.rank()));
    let wanted = call.integers("shape")?;
    if begin > end
        || wanted.iter().filter(|&&length| length < 1).count() > 1
        || wanted.iter().any(|&length| length < -1)
    {
        return Err(call.wrong("shape", "lengths from 1, of which one may be -1, for a range of axes"));
    }
    let known: Vec<usize> = wanted.iter().map(|&length| length.max(1) as usize).collect();
    let inferred = (elements(&old[begin..end]) / elements(&known)).max(1);
    let new: Vec<usize> = wanted.iter().map(|&length| if length < 1 { inferred } else { length as usize }).collect();
    let shape = [&old[..begin], &new, &old[end..]].concat();
    let x = if wanted.iter().all(|&length| length > 0) { with_steps_for(x, elements(&shape))? } else { x };
    x.reshape(&shape).inspect_err(|_| call.scope.likely_shape.set(Some(shape.clone())))
}

/// If `x` is an unpacked sequence: the same, padded to as many steps as make `width` values, whatever the minibatch.
fn with_steps_for(x: Var, width: usize) -> Result<Var> {
    match x.made_by::<Route>() {
        Some((Route { link: Link::Padded(_), sized_at_run_time: true, .. }, steps))
            if width != x.width() && width.is_multiple_of(steps[0].width()) =>
        {
            steps[0].spill(Link::Padded(width / steps[0].width()), Rows::Batch)
        }
        _ => Ok(x),
    }
}

fn squeeze<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?;
    let (shape, axes) = (x.shape(), call.optional("axes", |call, name| call.axes(name, x.rank()))?);
    if axes.iter().flatten().any(|&axis| shape[axis] != 1) {
        return Err(call.wrong("axes", &format!("axes that have the length 1 in {shape:?}")));
    }
    let is_kept = |axis: &usize| axes.as_ref().map_or(shape[*axis] != 1, |axes| !axes.contains(axis));
    x.reshape(&x.all_axes().into_iter().filter(is_kept).map(|axis| shape[axis]).collect::<Vec<_>>())
}

fn transpose<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?;
    let order = call.axes("perm", x.rank())?;
    if order.len() != x.rank() || !x.all_axes().iter().all(|axis| order.contains(axis)) {
        return Err(call.wrong("perm", &format!("an order of all {} axes", x.rank())));
    }
    Ok(x.transpose(&order))
}

fn slice<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let mut x = call.node("x")?;
    let (axes, begins, ends) =
        (call.axes("axis", x.rank())?, call.integers("begin_index")?, call.integers("end_index")?);
    let strides = call.optional("strides", Call::integers)?.unwrap_or(vec![1; axes.len()]);
    if [begins.len(), ends.len(), strides.len()] != [axes.len(); 3] || strides.contains(&0) {
        bail!("`slice` needs a begin, an end and a stride other than 0 for each of its {} axes", axes.len());
    }
    for (index, axis) in axes.into_iter().enumerate() {
        let (length, stride) = (x.shape()[axis] as isize, strides[index]);
        let (begin, end) = (
            begins[index] + if begins[index] < 0 { length } else { 0 },
            ends[index] + if ends[index] <= 0 { length } else { 0 },
        );
        if begin < 0 || begin >= end || end > length {
            call.scope.likely_shape.set(
                usize::try_from(ends[index] - begins[index]).ok().filter(|&count| count > 0).map(|count| vec![count]),
            );
            bail!("the range from {} to {} does not fit axis {axis} of {:?}", begins[index], ends[index], x.shape());
        }
        let range = begin as usize..end as usize;
        x = x.along_in_any_layout(axis, |x, axis| match stride {
            1 => Ok(x.narrow(axis, range)),
            2.. => x.gather_at(range.step_by(stride as usize), axis),
            _ => x.gather_at(range.rev().step_by(stride.unsigned_abs()), axis),
        })?;
    }
    Ok(x)
}

fn splice<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let pieces = call.nodes("inputs")?;
    let (axis, rank) = (call.integer("axis")?, pieces.iter().map(|piece| piece.rank()).max().unwrap_or(0));
    // An axis before the first makes a new one, as in CNTK.
    let rank = if (-(MOST_AXES as isize)..0).contains(&axis) { rank.max(axis.unsigned_abs()) } else { rank.max(1) };
    let axis = call.resolve_axis("axis", axis, rank)?;
    let with_length = |shape: &[usize], length: usize| [&shape[..axis], &[length], &shape[axis + 1..]].concat();
    let shapes: Vec<Vec<usize>> = pieces.iter().map(|piece| padded_to_rank(&piece.shape(), rank)).collect();
    let Ok(common) = shapes.iter().try_fold(Vec::new(), |common, shape| broadcast(&common, &with_length(shape, 1)))
    else {
        bail!("the shapes {shapes:?} cannot be joined along axis {axis}: their other axes differ");
    };
    let spread = |(piece, shape): (&Var<'g>, &Vec<usize>)| {
        piece.expand(&Type::dense(piece.rows(), with_length(&common, shape[axis])))
    };
    concat(&pieces.iter().zip(&shapes).map(spread).collect::<Result<Vec<_>>>()?, axis)
}

fn pad<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let mut x = call.node("x")?.dense();
    let margins = |arg: &Arg| {
        arg.array().filter(|(shape, values)| {
            *shape == [x.rank(), 2] && values.iter().all(|margin| margin.fract() == 0.0 && (0.0..1e9).contains(margin))
        })
    };
    let (_, pattern) =
        call.read("pattern", &format!("a pair [before, after] for each of the {} axes", x.rank()), margins)?;
    // How many cells at the edge a mirror leaves out.
    let mirror = call.choice("mode", &[("constant", None), ("reflect", Some(1)), ("symmetric", Some(0))])?;
    for (axis, margins) in pattern.chunks(2).enumerate().filter(|(_, margins)| *margins != [0.0, 0.0]) {
        let (before, after, length) = (margins[0] as usize, margins[1] as usize, x.shape()[axis]);
        x = x.along_in_any_layout(axis, |x, axis| match mirror {
            None => x.pad(axis, before, after, call.number("constant_value")?),
            Some(skipped) if before.max(after) + skipped > length => {
                Err(call.wrong("pattern", &format!("narrow enough to mirror an axis of {length}")))
            }
            Some(skipped) => {
                let (head, tail) = (skipped..skipped + before, length - skipped - after..length - skipped);
                x.gather_at(head.rev().chain(0..length).chain(tail.rev()), axis)
            }
        })?;
        check_size(&x.shape())?;
    }
    Ok(x)
}

fn gather<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (table, indices) = (call.node("reference")?.dense(), call.node("indices")?);
    let axis = call.resolve_axis("axis", call.optional("axis", Call::integer)?.unwrap_or(0), table.rank())?;
    if call.scope.is_recurrent { table.gather_densely(indices, axis) } else { table.gather(indices, axis) }
}

fn one_hot<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, classes) = (call.node("x")?, call.size("num_classes")?);
    let axis = call.axis("axis", x.rank() + 1)?;
    let can_be_sparse = axis == x.rank() && x.rows() != Rows::One && !call.scope.is_recurrent;
    if call.flag("sparse_output")? && can_be_sparse {
        return Ok(x.one_hot(classes));
    }
    if can_be_sparse && x.prefers_sparse(classes) && !call.graph.is_for_gpu {
        return Ok(x.one_hot(classes).dense());
    }
    Ok(x.floor()
        .with_shape(&[x.shape(), vec![1]].concat())
        .equal(call.graph.counting(classes))
        .move_axis(x.rank(), axis))
}

fn eye_like<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?;
    let (lines, columns) = match (x.rows(), &x.shape()[..]) {
        (Rows::One, &[lines, columns]) => (call.graph.counting(lines), columns),
        (Rows::Batch, &[columns]) => (
            call.graph
                .row_dial(Rows::Batch, |context, row| context.place_of(row) as f64)
                .meaning(Meaning::SampleNumber, &[]),
            columns,
        ),
        _ => return Err(call.wrong("x", "a matrix without dynamic axes, or a vector for each sample")),
    };
    Ok(if call.flag("sparse_output")? { lines.one_hot(columns) } else { lines.one_hot(columns).dense() })
}

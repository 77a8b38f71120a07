//! Every function with odd arguments: the result is an error, or a network that both engines agree on. Never a panic.

use rand::Rng;
use rand::seq::IndexedRandom;
use tallow::diag::Result;
use tallow::dtype::DType;
use tallow::engine::Engine;
use tallow::network::{Function, functions};
use tallow::seed::Seed;

use crate::support::*;

const PRELUDE: &str = "x = input([4]); w = parameter([2, 4]); k = parameter([2, 2, 2, 2]); one = reduce_sum(w);
    v = x * one; dot = reduce_sum(v); image = reshape(splice(v, v * v), [2, 2, 2]); word = input([4], sparse=true);
    words = input([4], sparse=true, sequence=true); s = words * v; t = input([1], sequence='other')";
const NODES: &str = "v dot one w k image word words s t eye_like(w) conv(image,2,1) 1";
const OTHERS: &str = "0 1 1 2 2 3 -1 -2 0.5 3e9 1e18 -3e9 [] [0] [2] [2,2] [1,0] [-1,2] [[1,1]] [3e9,3e9] \
    [true,false] true false None 'max' 'batch' 'all' 'reflect' '' normal(1) bilinear(2,2)";
/// Parameters with these words in their names mostly get nodes.
const OPERANDS: &str = "x y seq operand left right input output target weight map condition labels gain group \
    graph features reference indices rois biases flag value scale bias mean inv like as referent noise \
    index memory state";

fn calls(function: &'static Function, count: u64) -> impl Iterator<Item = String> {
    (0..count).map(move |round| {
        let mut random = Seed(round).named(function.name).generator();
        let mut arguments = Vec::new();
        for parameter in function.signature.replace('*', "operand, ").split(", ") {
            let (name, is_optional) = parameter.split_once('=').map_or((parameter, false), |(name, _)| (name, true));
            let is_operand =
                name.split('_').any(|part| OPERANDS.split(' ').any(|word| part.trim_end_matches('s') == word));
            let pool = if is_operand == random.random_bool(0.9) { NODES } else { OTHERS };
            let value = *pool.split(' ').collect::<Vec<_>>().choose(&mut random).unwrap();
            match is_optional {
                true if random.random_bool(0.3) => arguments.push(format!("{name}={value}")),
                true => {}
                false => arguments.push(value.into()),
            }
        }
        format!("{}({})", function.name, arguments.join(", "))
    })
}

#[test]
fn odd_arguments_never_panic() {
    let (engines, compared) = ([portable(), planned(1)], std::cell::Cell::new(0));
    check_all(functions().flat_map(|function| calls(function, rounds(40))), |call| {
        let is_small = |shape: &[usize]| shape.iter().product::<usize>() < 10_000;
        let network = try_network(&format!("{PRELUDE}; y = combine({call})[0]; loss = reduce_sum(y)"), DType::F32);
        let Some(network) = network.ok().filter(|network| network.stored().iter().all(|one| is_small(one.shape())))
        else {
            return Ok(());
        };
        if !is_small(network.variable("y")?.shape()) || call.contains("3e9") {
            return Ok(());
        }
        let run = |engine: &Engine| -> Result<Vec<f64>> {
            let y = predict(engine, &network, &[2, 0, 3])?;
            Ok([y, loss_and_gradients(engine, &network, &[2, 0, 3]).map(|all| all.1.concat()).unwrap_or_default()]
                .concat())
        };
        match engines.each_ref().map(run) {
            [Ok(expected), Ok(actual)] if expected.iter().all(|value| value.abs() < 1e3) => {
                compared.update(|count| count + 1);
                Ok(close(&actual, &expected, 1e-3)?)
            }
            [Ok(_), Err(error)] | [Err(error), Ok(_)] => Err(format!("only one engine refuses: {error}").into()),
            _ => Ok(()),
        }
    });
    assert!(compared.get() > 1000, "only {} calls were valid", compared.get());
}

//! A whole training step as a graph: gradients; then accumulate, check and clip; then update.

use super::rules::{self, Pace};
use super::{Clip, Learner, Rule, Settings};
use crate::autodiff::gradients;
use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::graph::{Initializer, Role, Rows, Store, Var};
use crate::kernels::Func;
use crate::ops::{Map, Reshape, Sparse};
use crate::seed::Seed;

/// Under f16 the loss is scaled up, so that small gradients do not vanish. A step that overflows is skipped and halves
/// the scale; this many good ones in a row double it.
const STEPS_TO_DOUBLE: f64 = 2000.0;
const FIRST_LOSS_SCALE: f64 = 1024.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// Only adds the gradients to those kept.
    Accumulate,
    Update,
}

pub struct Training<'a, 'g> {
    pub learner: &'a Learner,
    /// The loss summed over the samples, which are the `rows`.
    pub loss: Var<'g>,
    pub rows: Rows,
    pub model: &'a Store,
    pub state: &'a Store,
    pub seed: Seed,
}

/// A parameter that the loss reaches.
struct Trained<'g> {
    name: String,
    group: usize,
    value: Var<'g>,
    gradient: Var<'g>,
}

impl<'g> Training<'_, 'g> {
    /// Adds the assignments of `phase` to the graph.
    pub fn add(&self, phase: Phase) -> Result<()> {
        let graph = self.loss.graph;
        let loss_scale =
            (graph.dtype == DType::F16).then(|| self.cell("loss_scale", &[], FIRST_LOSS_SCALE)).transpose()?;
        let mut trained = self.trained(loss_scale.unwrap_or(graph.number(1.0)))?;
        for one in trained.iter_mut().filter(|_| self.learner.accumulates) {
            let kept = self.cell(&format!("{}.gradient", one.name), &one.value.shape(), 0.0)?;
            one.gradient = kept + one.gradient;
            graph.assign(kept, if phase == Phase::Accumulate { one.gradient } else { kept.filled(0.0) }, None);
        }
        if phase == Phase::Update {
            let is_sound = loss_scale.map(|scale| self.unscale(&mut trained, scale)).transpose()?;
            let all_norm = self.sum(trained.iter().map(|one| one.gradient.square())).sqrt();
            (0..self.learner.groups.len())
                .try_for_each(|group| self.update_group(group, &trained, all_norm, is_sound))?;
        }
        graph.check()
    }

    /// Of all elements of all `values`.
    fn sum(&self, values: impl Iterator<Item = Var<'g>>) -> Var<'g> {
        values.fold(self.loss.graph.number(0.0), |sum, value| sum + value.total())
    }

    fn cell(&self, name: &str, shape: &[usize], start: f64) -> Result<Var<'g>> {
        let (graph, init) = (self.loss.graph, Initializer::Constant(start));
        Ok(graph.stored(&self.state.declare(
            &cell_name(name),
            Role::Constant,
            shape,
            graph.dtype.storage(),
            init,
            self.seed,
        )?))
    }

    fn trained(&self, seed: Var<'g>) -> Result<Vec<Trained<'g>>> {
        let mut parameters = Vec::new();
        for (group, name) in self
            .learner
            .groups
            .iter()
            .enumerate()
            .flat_map(|(index, group)| group.parameters.iter().map(move |name| (index, name)))
        {
            let stored = self.model.get(name).filter(|stored| stored.role == Role::Parameter);
            parameters.push((
                name,
                group,
                self.loss.graph.stored(&stored.ok_or_else(|| Error::input(format!("there is no parameter `{name}`")))?),
            ));
        }
        let gradients = gradients(self.loss, seed, &parameters.iter().map(|&(.., value)| value).collect::<Vec<_>>())?;
        let reached = parameters.into_iter().zip(gradients);
        Ok(reached
            .filter_map(|((name, group, value), gradient)| {
                Some(Trained { name: name.clone(), group, value, gradient: gradient? })
            })
            .collect())
    }

    /// Takes the loss scale out of the gradients and adapts it. Returns 1 if they are all finite, else 0.
    fn unscale(&self, trained: &mut [Trained<'g>], scale: Var<'g>) -> Result<Var<'g>> {
        let is_sound = self.sum(trained.iter().map(|one| one.gradient * 0.0)).is_zero();
        trained.iter_mut().for_each(|one| one.gradient = one.gradient / scale);
        let streak = self.cell("sound_steps", &[], 0.0)?;
        let longer = (streak + 1.0) * is_sound;
        let doubles = longer.greater_equal(STEPS_TO_DOUBLE);
        scale.graph.assign(streak, longer * doubles.is_zero(), None);
        scale.graph.assign(
            scale,
            (scale * is_sound.select(doubles + 1.0, 0.5)).min(f64::from(1 << 24)).max(1e-4),
            None,
        );
        Ok(is_sound)
    }

    fn update_group(
        &self,
        group: usize,
        trained: &[Trained<'g>],
        all_norm: Var<'g>,
        is_sound: Option<Var<'g>>,
    ) -> Result<()> {
        let (graph, settings) = (self.loss.graph, self.learner.groups[group].settings);
        let pace = Pace { settings, group, rows: self.rows };
        let (rule, scale, weight) =
            (rules::update(graph, pace), pace.dial(graph, Pace::gradient_scale), pace.dial(graph, Pace::weight));
        let assign = |target: Var<'g>, value: Var<'g>| {
            graph.assign(target, is_sound.map_or(value, |is_sound| is_sound.select(value, target)), None)
        };
        for Trained { name, value: p, gradient, .. } in trained.iter().filter(|one| one.group == group) {
            graph.set_origin(p.entry().origin);
            if let Some(updated) = sparse_step(*p, *gradient, pace) {
                assign(*p, updated);
                continue;
            }
            let mut g = *gradient * scale;
            let shortened = |g: Var<'g>, norm: Var<'g>, limit: f64| g * (weight * limit / norm).min(1.0);
            g = match settings.clip {
                Some(Clip::Element(limit)) => g.min(weight * limit).max(weight * -limit),
                Some(Clip::GlobalNorm(limit)) => shortened(g, all_norm * scale, limit),
                Some(Clip::Norm(limit)) => shortened(g, g.square().total().sqrt(), limit),
                None => g,
            };
            if settings.l2 != 0.0 {
                g = *p * (weight * settings.l2) + g;
            }
            let mut updated = rule(*p, g, &|part, shape, update| {
                let old = self.cell(&format!("{name}.{part}"), shape, 0.0)?;
                let new = update(old);
                assign(old, new);
                Ok(new)
            })?;
            if settings.noise != 0.0 {
                updated = graph.normal(self.seed.named("noise").named(name), &p.ty()) * settings.noise + updated;
            }
            if settings.l1 != 0.0 {
                let shrink = pace.dial(graph, |pace, now| pace.rate(now) * pace.weight(now) * pace.settings.l1);
                updated = updated - updated.min(shrink).max(-shrink);
            }
            assign(*p, updated);
        }
        Ok(())
    }
}

fn cell_name(name: &str) -> String {
    format!("learner.{name}")
}

/// The name in the learner's state of a parameter's momentum, where its rule has one.
pub fn momentum_of(parameter: &str) -> String {
    cell_name(&format!("{parameter}.m"))
}

/// Plain SGD leaves the rows that a sparse input does not name as they are, so only the others need be touched.
fn sparse_step<'g>(p: Var<'g>, gradient: Var<'g>, pace: Pace) -> Option<Var<'g>> {
    let is_plain = Settings { reference_minibatch: None, ..pace.settings } == Rule::Sgd.into();
    let parts = table_parts(gradient).filter(|_| is_plain)?;
    let step = pace.dial(p.graph, |pace, now| -pace.rate(now) * pace.gradient_scale(now));
    let add =
        |table: Var<'g>, [zeros, rows, x]: [Var<'g>; 3]| table.with_shape(&zeros.shape()).add_to_table(rows * step, x);
    Some(parts.into_iter().fold(p, add).with_shape(&p.shape()))
}

/// If a gradient is nothing but additions to a table of zeros, one for each use of the table: their operands.
fn table_parts(gradient: Var) -> Option<Vec<[Var; 3]>> {
    let (mut parts, mut rest) = (Vec::new(), vec![gradient]);
    while let Some(term) = rest.pop() {
        match (term.made_by(), term.made_by(), term.made_by()) {
            (Some((Reshape, inputs)), ..) => rest.extend(inputs),
            (_, Some((Map(Func::Add), terms)), _) if terms.iter().all(|one| one.ty() == term.ty()) => {
                rest.extend(terms)
            }
            (.., Some((Sparse::AddToTable, inputs))) if inputs[0].filling() == Some(0.0) => {
                parts.push([inputs[0], inputs[1], inputs[2]])
            }
            _ => return None,
        }
    }
    Some(parts)
}

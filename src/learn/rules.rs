//! The ten update rules. `docs/learners.md` has the same formulas in the same symbols.

use super::{Rule, Settings};
use crate::diag::Result;
use crate::graph::{Context, Graph, Rows, Var};

/// The numbers that one group's update depends on. The host works them out, in f64, for each step.
#[derive(Clone, Copy)]
pub struct Pace {
    pub settings: Settings,
    pub group: usize,
    /// The rows of the loss, which are its samples.
    pub rows: Rows,
}

impl Pace {
    pub fn samples(self, context: &Context) -> f64 {
        (context.clock.earlier_samples + context.total_rows(self.rows) as u64).max(1) as f64
    }

    fn reference(self) -> Option<f64> {
        self.settings.reference_minibatch.map(|samples| samples as f64)
    }

    pub fn rate(self, context: &Context) -> f64 {
        context.clock.rates[self.group] / self.reference().unwrap_or(1.0)
    }

    /// What turns the gradient of the summed loss into the one that the rules see.
    pub fn gradient_scale(self, context: &Context) -> f64 {
        self.reference().map_or(self.samples(context).recip(), |_| 1.0)
    }

    /// The weight of clipping, L1 and L2.
    pub fn weight(self, context: &Context) -> f64 {
        self.reference().map_or(1.0, |_| self.samples(context))
    }

    fn decay(self, context: &Context, momentum: f64) -> f64 {
        self.reference().map_or(momentum, |reference| momentum.powf(self.samples(context) / reference))
    }

    fn gain(self, context: &Context, momentum: f64, unit_gain: bool) -> f64 {
        if unit_gain { 1.0 - self.decay(context, momentum) } else { 1.0 }
    }

    /// The share of a running mean that is not its zero start.
    fn warmth(self, context: &Context, momentum: f64) -> f64 {
        1.0 - self.decay(context, momentum).powf(context.clock.update as f64)
    }

    pub fn dial(self, graph: &Graph, value: impl Fn(Self, &Context) -> f64 + Send + Sync + 'static) -> Var<'_> {
        graph.dial(self.rows, move |context| value(self, context))
    }
}

/// Gives a rule its state: `remember(name, shape, update)` applies `update` to a value that starts at zero, keeps the
/// result for the next step, and returns it.
pub type Remember<'a, 'g> = &'a dyn Fn(&str, &[usize], &mut dyn FnMut(Var<'g>) -> Var<'g>) -> Result<Var<'g>>;

/// From a parameter, its gradient and its state to its new value.
pub type Update<'g> = Box<dyn Fn(Var<'g>, Var<'g>, Remember<'_, 'g>) -> Result<Var<'g>> + 'g>;

/// A running mean whose decay and gain may change with the minibatch.
#[derive(Clone, Copy)]
struct Smoothing<'g> {
    decay: Var<'g>,
    gain: Var<'g>,
}

impl<'g> Smoothing<'g> {
    fn new(graph: &'g Graph, pace: Pace, momentum: f64, unit_gain: bool) -> Self {
        Self {
            decay: pace.dial(graph, move |pace, now| pace.decay(now, momentum)),
            gain: pace.dial(graph, move |pace, now| pace.gain(now, momentum, unit_gain)),
        }
    }

    fn of(self, remember: Remember<'_, 'g>, name: &str, value: Var<'g>) -> Result<Var<'g>> {
        let added = value * self.gain;
        remember(name, &value.shape(), &mut |old| old * self.decay + added)
    }
}

/// `factor`, relative to its mean over the parameter if so wanted.
fn relative(factor: Var, need_ave_multiplier: bool) -> Var {
    if need_ave_multiplier { factor / factor.mean(&factor.all_axes()) } else { factor }
}

pub fn update(graph: &Graph, pace: Pace) -> Update<'_> {
    let rate = pace.dial(graph, Pace::rate);
    let smoothing = |momentum: f64, unit_gain: bool| Smoothing::new(graph, pace, momentum, unit_gain);
    match pace.settings.rule {
        Rule::Sgd => Box::new(move |p, g, _| Ok(p - g * rate)),
        Rule::MomentumSgd { momentum, unit_gain } => {
            let velocity = smoothing(momentum, unit_gain);
            Box::new(move |p, g, remember| Ok(p - velocity.of(remember, "m", g * rate)?))
        }
        Rule::Nesterov { momentum, unit_gain } => {
            let velocity = smoothing(momentum, unit_gain);
            Box::new(move |p, g, remember| {
                Ok(p - (velocity.of(remember, "m", g * rate)? * velocity.decay + g * rate * velocity.gain))
            })
        }
        Rule::Adagrad { need_ave_multiplier } => Box::new(move |p, g, remember| {
            let v = remember("v", &p.shape(), &mut |v| v + g * g)?;
            Ok(p - relative(1.0 / (v + 1e-16).sqrt(), need_ave_multiplier) * g * rate)
        }),
        Rule::Rmsprop { gamma, inc, dec, max, min, need_ave_multiplier } => Box::new(move |p, g, remember| {
            let (mut is_first, mut agrees) = (g, g);
            remember("started", &[], &mut |started| {
                is_first = started.is_zero();
                graph.number(1.0)
            })?;
            remember("sign", &p.shape(), &mut |sign| {
                agrees = (g.sign() * sign).greater(0.0);
                g.sign()
            })?;
            let v = remember("v", &p.shape(), &mut |v| is_first.select(g * g, v * gamma + g * g * (1.0 - gamma)))?;
            let s = remember("s", &p.shape(), &mut |s| {
                let s = is_first.select(0.02, s);
                agrees.select((s * inc).min(max), (s * dec).max(min))
            })?;
            Ok(p - relative(s / (v + 1e-6).sqrt(), need_ave_multiplier) * g * rate)
        }),
        Rule::FsAdagrad { momentum, variance_momentum, unit_gain } => {
            let (first, second, samples) =
                (smoothing(momentum, unit_gain), smoothing(variance_momentum, true), pace.dial(graph, Pace::samples));
            Box::new(move |p, g, remember| {
                let factor = (second.of(remember, "c", samples)? / second.of(remember, "v", g * g)?).sqrt().min(10.0);
                Ok(p - first.of(remember, "m", factor * g)? * rate)
            })
        }
        Rule::Adam { momentum, variance_momentum, unit_gain, epsilon } => {
            let (first, second) = (smoothing(momentum, unit_gain), smoothing(variance_momentum, true));
            let step = pace.dial(graph, move |pace, now| {
                pace.rate(now) * pace.warmth(now, variance_momentum).sqrt() / pace.warmth(now, momentum)
            });
            Box::new(move |p, g, remember| {
                Ok(p - first.of(remember, "m", g)? / (second.of(remember, "v", g * g)?.sqrt() + epsilon) * step)
            })
        }
        Rule::Adamax { momentum, variance_momentum, unit_gain, epsilon } => {
            let (first, second) = (smoothing(momentum, unit_gain), smoothing(variance_momentum, true));
            let step = pace.dial(graph, move |pace, now| pace.rate(now) / pace.warmth(now, momentum));
            Box::new(move |p, g, remember| {
                Ok(p - first.of(remember, "m", g)?
                    / (remember("v", &p.shape(), &mut |v| g.abs().max(v * second.decay))? + epsilon)
                    * step)
            })
        }
        Rule::AdamW { momentum, variance_momentum, epsilon, weight_decay } => {
            let (first, second) = (smoothing(momentum, true), smoothing(variance_momentum, true));
            let step = pace.dial(graph, move |pace, now| pace.rate(now) / pace.warmth(now, momentum));
            let correction = pace.dial(graph, move |pace, now| pace.warmth(now, variance_momentum).recip());
            let kept = pace.dial(graph, move |pace, now| 1.0 - pace.rate(now) * weight_decay);
            Box::new(move |p, g, remember| {
                Ok(p * kept
                    - first.of(remember, "m", g)? / ((second.of(remember, "v", g * g)? * correction).sqrt() + epsilon)
                        * step)
            })
        }
        Rule::Adadelta { rho, epsilon } => Box::new(move |p, g, remember| {
            let (v, mut delta) = (remember("v", &p.shape(), &mut |v| v * rho + g * g * (1.0 - rho))?, g);
            remember("d", &p.shape(), &mut |d| {
                delta = ((d + epsilon) / (v + epsilon)).sqrt() * g;
                d * rho + delta * delta * (1.0 - rho)
            })?;
            Ok(p - delta * rate)
        }),
    }
}

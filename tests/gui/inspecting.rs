//! Looking into a run: explaining a spike or a NaN, forking, finding the sick layer, and studying the mistakes.

use std::fs;

use eframe::egui::{Event, Key, Modifiers, PointerButton, Pos2, vec2};
use egui_kittest::kittest::Queryable;
use tallow::run::Tail;
use tallow::train::{Number, Phase, Scope};

use crate::user::{EXPERIMENT, User};

/// The line of the data that tests spoil.
const BAD_LINE: usize = 23;

/// Trains on 40 rows in their order, two to a step, after these changes to the experiment and with a bad row.
fn trained(edits: &[(&str, &str)], bad_row: &str, status: &str) -> User {
    let mut user = User::with_experiment();
    let row = |line: usize| match line {
        BAD_LINE => format!("{bad_row}\n"),
        _ if line.is_multiple_of(2) => format!("|x 0.1 1.{line} |y 1 0\n"),
        _ => format!("|x 1.{line} 0.1 |y 0 1\n"),
    };
    fs::write(user.path("data.ctf"), (1..=40).map(row).collect::<String>()).unwrap();
    let ordered =
        [("[readers.train]", "[readers.train]\nrandomize = false"), ("epochs = 3", "epochs = 1\nreport_every = 2")];
    let text = ordered.iter().chain(edits).fold(EXPERIMENT.to_owned(), |text, (from, to)| text.replace(from, to));
    user.edits((EXPERIMENT, &text));
    user.clicks("Train");
    user.sees(&format!("run 1, {status}"));
    user
}

fn mislabelled() -> User {
    trained(&[("tanh(dense(x, 7))", "dense(x, 7)")], "|x 40 0 |y 1 0", "finished")
}

fn clicks_at(user: &mut User, pos: Pos2) {
    user.window.event(Event::PointerMoved(pos));
    for pressed in [true, false] {
        user.window.event(Event::PointerButton {
            pos,
            button: PointerButton::Primary,
            pressed,
            modifiers: Modifiers::NONE,
        });
    }
    user.window.run_steps(2);
}

#[test]
fn a_click_on_a_spike_names_the_planted_row() {
    let mut user = mislabelled();
    user.clicks("Curves");
    user.sees("Checkpoint at step 20");
    let chart = user.window.get_by_label_contains("Chart of loss").rect();
    // The row is in step 12 of 20. The click is a little beside it.
    clicks_at(&mut user, chart.lerp_inside(vec2(0.6, 0.3)) + vec2(3.0, 0.0));
    user.sees("Step 12");
    user.sees(&format!("The worst sample is data.ctf:{BAD_LINE}"));
    user.sees("matches the recorded losses exactly");
    user.clicks("Nodes");
    user.sees("Node x, the first to go wrong");
    user.clicks("Next step");
    user.sees("Step 13");
    user.presses(Modifiers::NONE, Key::F9);
    user.sees("Step 12");
}

#[test]
fn a_nan_is_marked_and_explained_and_the_run_forked_before_it() {
    let mut user = trained(
        &[("dense(x, 7)", "dense(roots, 7)"), ("hidden =", "roots = \"sqrt(x)\"\nhidden =")],
        "|x -1 0 |y 1 0",
        "failed",
    );
    user.clicks("Curves");
    user.clicks("run 1 diverged in step 12");
    user.sees("Step 12");
    user.sees(&format!("Sample data.ctf:{BAD_LINE}"));
    user.clicks("Nodes");
    user.sees("Node roots, the first to go wrong");

    user.clicks("Fork…");
    user.clicks("Other settings");
    user.types("network.roots=sqrt(abs(x))");
    user.sees("--at 11");
    user.clicks("Start fork");
    user.sees(", finished");
    assert_eq!(user.last_run().record.lineage().map(|(_, step)| step), Some(11));
}

#[test]
fn a_fork_goes_on_from_the_clicked_point_with_another_rate() {
    let mut user = mislabelled();
    user.clicks("Curves");
    user.clicks("Fork…");
    user.sees("nothing would be left to train");
    user.clicks("Cancel");
    user.clicks("Explain spike");
    user.clicks("Fork…");
    user.clicks("Learning rate");
    user.presses(Modifiers::COMMAND, Key::A);
    user.types("0.002");
    user.clicks("Start fork");
    user.sees("lr 0.002, finished");
    user.sees("Forked from lr 0.1 after step 11, with learner.learning_rate=0.002");
    user.sees("Chart of learning_rate");
    let reports = Tail::new(&user.last_run().folder).read().unwrap().reports;
    let updates = reports.iter().filter(|report| (report.phase, report.scope) == (Phase::Train, Scope::Update));
    assert_eq!(updates.filter_map(|update| update.learning_rate).collect::<Vec<_>>(), [[0.1; 5], [0.002; 5]].concat());
}

#[test]
fn a_sick_layer_is_found_and_weights_have_histograms_over_time() {
    let edits = [("tanh(dense(x, 7))", "relu(dense(x, 4) + [9, -99, -99, -99])"), ("minibatch = 2", "minibatch = 8")];
    let mut user = trained(&edits, "|x 1 0 |y 0 1", "finished");
    user.clicks("Inspect");
    user.sees("Node hidden, 75 % dead, ");
    user.sees("Half or more of its units");
    user.sees("Dead units, % of hidden");
    user.clicks("Parameter logits.W");
    user.sees("Histograms of logits.W at 2 steps");
    user.sees("Update over size of logits.W");
}

#[test]
fn a_cell_of_the_confusion_matrix_opens_into_its_samples_and_those_into_their_activations() {
    let mut user = trained(&[("epochs = 1", "epochs = 4")], "|x 2 0.1 |y 1 0", "finished");
    for control in ["Inspect", "Mistakes", "0 taken for 1: 1"] {
        user.clicks(control);
    }
    user.sees("1 sample");
    let sample = format!("Sample data.ctf:{BAD_LINE}, y 0, predicted 1, loss");
    user.sees(&sample);
    user.window.run_steps(2);
    user.window.get_by_label_contains(&sample).click();
    user.sees("rank 1 of 40");
    user.sees("y (target)");
    user.sees("0 (target): ");
    user.sees("Activations of hidden");
    user.clicks("Next better sample");
    user.sees("rank 2 of 40");
}

#[test]
fn a_regression_has_a_residual_plot() {
    let edits = [("cross_entropy_with_softmax", "squared_error"), ("metrics = [\"error\"]", "")];
    let mut user = trained(&edits, "|x 1 0 |y 5 0", "finished");
    user.clicks("Inspect");
    user.clicks("Mistakes");
    user.sees("Residual plot of 80 values");
    user.clicks("ROC");
    user.sees("Not a classifier");
    user.clicks("Reader");
    user.clicks("train");
    user.clicks("Sample");
    user.sees(&format!("data.ctf:{BAD_LINE}"));
}

#[test]
fn a_classifier_has_roc_curves_with_the_area_that_its_run_reported() {
    let edits = [("classification_error(logits, y)", "roc_auc(logits, y)"), ("epochs = 1", "epochs = 2")];
    let mut user = trained(&edits, "|x 2 0.1 |y 1 0", "finished");
    user.clicks("Inspect");
    user.clicks("ROC");
    let area = user.last_run().record.scores.last.get("validation.error").unwrap();
    assert!(0.5 < area && area < 1.0, "{area}");
    user.sees(&format!("Class 1, ROC AUC {}", Number(area)));
    user.sees(&format!("Class 0, ROC AUC {}", Number(area)));
    user.window.get_by_label_contains("Class 1, ROC AUC").click();
    user.sees("Precision–recall curve of 1");
    user.window.get_by_label("ROC curve of 1").hover();
    user.sees("At the threshold");
}

//! Changing the network, in its text and in its graph.

use eframe::egui::{Event, Key, Modifiers};
use egui_kittest::kittest::Queryable;

use crate::user::{DATA, EXPERIMENT, User};

const BLOCK: &str = "[blocks.pair]\nargs = ['v', 'n']\nwide = 'dense(v, 3 * n)'\nout = 'dense(wide, n)'\n\n[network]";

impl User {
    fn keys_in(&mut self, text: &str) {
        self.window.event(Event::Text(text.into()));
        self.window.run_steps(3);
    }

    fn fills_in(&mut self, field: &str, value: &str) {
        self.clicks(field);
        self.presses(Modifiers::COMMAND, Key::A);
        self.keys_in(value);
        self.presses(Modifiers::NONE, Key::Enter);
    }

    fn has_line(&mut self, line: &str) {
        self.waits(line, |user| user.text().lines().any(|own| own == line));
    }
}

#[test]
fn a_line_is_written_with_completions_and_signatures() {
    let mut user = User::with_experiment();
    user.clicks("Node hidden");
    user.window.get_by_label("Experiment text").focus();
    user.window.run_steps(2);
    user.presses(Modifiers::NONE, Key::End);
    user.presses(Modifiers::NONE, Key::Enter);
    user.keys_in("more = \"");
    user.has_line("more = \"\"");
    user.keys_in("dens");
    user.sees("A fully connected layer");
    user.presses(Modifiers::NONE, Key::Tab);
    user.sees("dense(x, units, bias=true");
    user.keys_in("hi");
    user.clicks("Complete hidden");
    user.window.run_steps(2);
    user.keys_in(", 13, bi");
    user.presses(Modifiers::NONE, Key::Enter);
    user.keys_in("false)\"");
    user.has_line("more = \"dense(hidden, 13, bias=false)\"");
    user.sees("[13]");
    user.sees("Node more");

    user.presses(Modifiers::COMMAND, Key::Slash);
    user.waits("the node to go", |user| !user.shows("Node more"));
}

#[test]
fn an_empty_line_offers_the_settings_of_its_table() {
    let mut user = User::with_experiment();
    user.edits(("minibatch = 2\n", ""));
    user.presses(Modifiers::CTRL, Key::Space);
    user.clicks("Complete minibatch");
    user.has_line("minibatch = ");
}

#[test]
fn a_mismatch_names_both_shapes_and_marks_the_operand() {
    let mut user = User::with_experiment();
    user.edits(("dense(hidden, 2)", "dense(hidden + y, 2)"));
    user.sees("[7] and [2]");
    user.clicks("Curves");
    user.clicks("1 problem");
    user.window.run_steps(2);
    user.keys_in("1");
    user.has_line("logits = \"dense(hidden + 1, 2)\"");
}

#[test]
fn layers_are_inserted_changed_and_removed_in_the_graph() {
    let mut user = User::with_experiment();
    user.clicks("Node hidden");
    user.clicks("Insert layer…");
    user.clicks("Choose dense");
    user.has_line("dense1 = \"dense(hidden, 128)\"");
    user.fills_in("units of dense", "5");
    user.fills_in("Node name", "narrow");
    user.has_line("narrow = \"dense(hidden, 5)\"");
    user.has_line("logits = \"dense(narrow, 2)\"");
    user.sees("[5]");

    user.clicks("Node narrow");
    user.presses(Modifiers::NONE, Key::Delete);
    assert_eq!(user.text(), EXPERIMENT);
    user.presses(Modifiers::COMMAND, Key::Z);
    user.has_line("logits = \"dense(narrow, 2)\"");

    user.clicks("Node x");
    user.clicks("Remove node");
    user.sees("cannot be removed");
}

#[test]
fn blocks_unfold_and_their_keys_have_shapes() {
    let mut user = User::with_experiment();
    user.edits(("[network]", BLOCK));
    user.edits(("tanh(dense(x, 7))", "repeat(2, pair, x, 7)"));
    user.sees("[21]");
    user.clicks("Unfold hidden");
    user.clicks("Node hidden.1.wide");
    user.fills_in("units of dense", "11");
    user.has_line("wide = 'dense(v, 11)'");
    user.sees("[11]");
    user.clicks("Fit graph");
    user.clicks("Fold hidden");
    user.waits("the block to fold", |user| !user.shows("Node hidden.1.wide"));
}

#[test]
fn the_graph_follows_the_selection_and_pans_and_zooms() {
    let mut user = User::with_experiment();
    let chain: String = (1..40).map(|index| format!("\nh{index} = 'relu(h{})'", index - 1)).collect();
    user.edits(("[network]", &format!("[network]\nh0 = 'relu(x)'{chain}")));
    user.sees("Node h1");
    user.presses(Modifiers::COMMAND, Key::F);
    user.keys_in("h39");
    user.presses(Modifiers::NONE, Key::Enter);
    user.sees("Node h39");
    assert!(!user.shows("Node h0"));
    user.clicks("Fit graph");
    user.sees("Node h0");

    let width = |user: &User| user.window.get_by_label("Node h20").rect().width();
    let before = width(&user);
    user.window.get_by_label("Node h20").hover();
    user.window.event(Event::Zoom(2.0));
    user.waits("a larger node", |user| width(user) > 1.9 * before);
}

#[test]
fn the_lines_that_showed_shapes_show_a_sick_layer() {
    let mut user = User::with_experiment();
    user.edits(("tanh(dense(x, 7))", "relu(dense(x, 7) - 100)"));
    // Only a larger minibatch can tell that a unit is dead.
    std::fs::write(user.path("data.ctf"), DATA.repeat(16)).unwrap();
    user.edits(("minibatch = 2", "minibatch = 32"));
    user.clicks("Train");
    user.sees("run 1, finished");
    user.clicks("Health");
    user.sees("time of hidden: ");
    user.sees("gradient of logits: ");
    assert!(!user.shows("shape of hidden"));
    user.clicks("dead of hidden: 100 %");
    user.waits("the Inspect tab", |user| !user.shows("Experiment text"));
    user.sees("Try a lower rate, or normalize its input");
}

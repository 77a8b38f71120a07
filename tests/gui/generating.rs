use crate::user::User;

const EXPERIMENT: &str = r#"
[network]
text   = "input([7], sparse=true, sequence=true)"
next   = "input([7], sparse=true, sequence=true)"
logits = "dense(text, 7)"
loss   = "cross_entropy_with_softmax(logits, next)"

[readers.train]
path = "cycle.txt"
tokens = "characters"
window = 5

[learner]
kind = "adam"
learning_rate = 0.3

[training]
loss = "loss"
epochs = 20

[generate]
prompt = "ab"
length = 7
"#;

#[test]
fn a_run_shows_what_it_generates_and_takes_a_prompt() {
    let mut user = User::with_text(EXPERIMENT);
    std::fs::write(user.path("cycle.txt"), "abcde".repeat(8)).unwrap();
    user.clicks("Train");
    user.sees("run 1, finished");
    user.clicks("Curves");
    user.sees("abcdeabcd");
    user.fills("Prompt", "dd");
    user.sees("ddeabcdea");
    user.clicks("Back to training");
    user.sees("abcdeabcd");
    user.clicks("Hide samples");
    user.waits("no samples", |user| !user.shows("abcdeabcd"));
}

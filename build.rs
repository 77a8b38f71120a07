//! What the build needs besides the source.

/// What Linux and macOS give a main thread, and what the limits on nesting are meant for. Windows gives an eighth.
const STACK_BYTES: usize = 8 << 20;

fn main() {
    // The templates are built into the binary, so a change to one must rebuild it.
    println!("cargo::rerun-if-changed=experiments");

    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    match (&*target("OS"), &*target("ENV")) {
        ("windows", "msvc") => println!("cargo::rustc-link-arg-bins=/STACK:{STACK_BYTES}"),
        ("windows", _) => println!("cargo::rustc-link-arg-bins=-Wl,--stack,{STACK_BYTES}"),
        _ => {}
    }
}

//! What fits Tallow into a shell and a desktop.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::fixture::Fixture;

#[test]
fn bash_completes_commands_options_and_templates() {
    let fixture = Fixture::empty();
    fixture.write("completions", fixture.expect(0, "completions bash", &[]).stdout);
    for (typed, expected) in
        [("res", "resume"), ("train digits --se", "--set --seeds"), ("new --template pen", "penguins")]
    {
        let script = format!(
            "source completions; COMP_WORDS=(tallow {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _tallow tallow ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        let output = Command::new("bash").args(["-c", &script]).current_dir(fixture.path("")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), expected);
    }
}

#[cfg(feature = "gui")]
#[test]
fn the_desktop_entry_comes_and_goes() {
    let fixture = Fixture::empty();
    let run = |words| {
        let output = fixture.command(words, &[]).env("XDG_DATA_HOME", fixture.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        ["applications/tallow.desktop", "icons/hicolor/scalable/apps/tallow.svg"]
            .map(|name| fixture.path(name).exists())
    };
    assert_eq!(run("desktop"), [true; 2]);
    let program = dunce::canonicalize(env!("CARGO_BIN_EXE_tallow")).unwrap();
    let entry = String::from_utf8(fixture.read("applications/tallow.desktop")).unwrap();
    assert!(entry.contains(&format!("\nExec=\"{}\" %F\n", program.display())), "{entry}");
    assert_eq!(run("desktop --remove"), [false; 2]);
}

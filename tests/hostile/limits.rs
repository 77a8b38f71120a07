//! The binary gets each file under a cap on memory and on processor time, and must say what is wrong with it.

use std::fs::{self, File};
use std::io::{Cursor, Write};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;

const MEMORY_KIB: usize = 1500 << 10;
const PROCESSOR_SECONDS: usize = 30;
const MIB: usize = 1 << 20;

enum Content {
    Bytes(Vec<u8>),
    /// These bytes and then 8 GiB of zeros, which take no room on a disk.
    Endless(Vec<u8>),
}

use Content::{Bytes, Endless};

fn text(text: impl Into<String>) -> Content {
    Bytes(text.into().into())
}

#[track_caller]
fn check(files: Vec<(&str, Content)>, arguments: &str, status: i32, expected: &str) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let (path, Bytes(bytes) | Endless(bytes)) = (folder.path().join(name), &content);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
        if let Endless(_) = content {
            File::options().write(true).open(path).unwrap().set_len(8 << 30).unwrap();
        }
    }
    let script = format!("ulimit -d {MEMORY_KIB} && ulimit -t {PROCESSOR_SECONDS} && exec \"$0\" {arguments}");
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_tallow")]).current_dir(&folder);
    let output = command.env("RAYON_NUM_THREADS", "2").env("TALLOW_CACHE", folder.path()).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_right = output.status.code() == Some(status) && said.contains(expected);
    assert!(is_right, "tallow {arguments}: {}, and no {expected:?} in:\n{said:.2000}", output.status);
}

#[track_caller]
fn check_data(name: &str, content: Content, expected: &str) {
    check(vec![(name, content)], &format!("data {name}"), 2, expected);
}

#[track_caller]
fn check_experiment(experiment: String, expected: &str) {
    check(vec![("experiment.toml", text(experiment))], "check .", 2, expected);
}

/// `start`, and then 4 GiB of `pattern`. Gzip members may simply follow each other.
fn gzip_bomb(start: &[u8], pattern: &[u8]) -> Content {
    let member = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    Bytes([member(start), member(&pattern.repeat(MIB / pattern.len())).repeat(4096)].concat())
}

fn npy(header: &str) -> Vec<u8> {
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()].concat()
}

/// The start of a PNG file with so many pixels on each side.
fn png(side: u32, color: png::ColorType) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, side, side);
    encoder.set_color(color);
    encoder.set_palette(vec![0; 3]);
    encoder.write_header().unwrap().write_chunk(png::chunk::IDAT, &[0x78, 0x9c]).unwrap();
    file
}

fn reading(input: &str, stream: &str) -> (&'static str, Content) {
    ("experiment.toml", text(format!("network.x = '{input}'\nreaders.train.streams.x = {{ {stream} }}")))
}

#[test]
fn false_sizes_cost_nothing() {
    let idx =
        |shape: [u32; 3]| Bytes([[0, 0, 8, 3]].into_iter().chain(shape.map(u32::to_be_bytes)).flatten().collect());
    check_data("a.idx", idx([u32::MAX; 3]), "the header is damaged");
    check_data("a.idx", idx([u32::MAX, 1000, 1000]), "truncated");
    check_data(
        "a.npy",
        Bytes(npy("{'descr': '<f4', 'fortran_order': True, 'shape': (99999999999, 9)}")),
        "`memory_mb`",
    );
    check_data("a.npy", Endless(b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into()), "header is longer");
    check_data("a.cbf", Endless(b"nib_ktnc\x01\0\0\0".into()), "larger than 1024 MiB");
    check_data("a.png", Bytes(png(60_000, png::ColorType::Rgb)), "more than 512 MiB");
    let mask = ("a.png", Bytes(png(60_000, png::ColorType::Indexed)));
    check(vec![mask, reading("input([2, 4, 4])", "path = 'a.png'")], "data .", 2, "more than 512 MiB");
    let features = ("a.htk", Endless(vec![127, 255, 255, 255, 0, 0, 0, 1, 0, 4, 0, 9]));
    check(vec![("a.scp", text("a.htk")), features], "data a.scp", 2, "longer than 256 MiB");
    let utterances = String::from_iter((0..1000).map(|number| format!("\"{number}\"\n0 1600000000000 a\n.\n")));
    check_data("a.mlf", text(format!("#!MLF!#\n{utterances}")), "frames in 1 MiB");
    check(vec![("a.ctf", text("|x 2000000000:1\n|x 5:1\n"))], "data a.ctf", 0, "[2000000001] sparse");
    let model = Bytes([&u64::MAX.to_le_bytes()[..], b"{}"].concat());
    check(vec![("a.safetensors", model)], "export a.safetensors --out a.onnx", 2, "a.safetensors");
}

#[test]
fn endless_lines_and_files_are_refused() {
    check_data("a.ctf", Endless(b"|x 1\n|x ".into()), "longer than 256 MiB");
    check_data("a.csv", Endless(b"x,y\n1,\"".into()), "longer than 256 MiB");
    check_data("a.png", Endless(Vec::new()), "larger than 512 MiB");
    check(vec![("experiment.toml", Endless(Vec::new()))], "check .", 2, "larger than 16 MiB");
    let record = include_str!("../stored/version-1/kept/run/run.json");
    check(vec![("run/run.json", Endless(record.into()))], "compare run", 2, "larger than 64 MiB");
    let run = vec![("run/run.json", text(record)), ("run/metrics.jsonl", Endless(Vec::new()))];
    check(run, "compare run --csv points.csv", 2, "longer than 64 MiB");
    check(vec![("a.log", Endless(b"Finished Epoch[1 of 2]: ".into()))], "compare a.log", 2, "longer than 64 MiB");
}

#[test]
fn compressed_bombs_are_refused() {
    check_data("a.ctf.gz", gzip_bomb(b"|x", b" 0"), "longer than 256 MiB");
    check_data("a.idx.gz", gzip_bomb(&[0, 0, 8, 2, 0, 0, 0, 1, 255, 255, 255, 255], &[0]), "longer than 256 MiB");
    check_data("a.scp.gz", gzip_bomb(b"", &[[b'a'; 1023].as_slice(), b"\n"].concat()), "at most 512 MiB");

    // An archive's directory says how large a member is, 24 bytes into its entry.
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("a.png", zip::write::SimpleFileOptions::default()).unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    let entry = bytes.windows(4).position(|signature| signature == b"PK\x01\x02").unwrap();
    bytes[entry + 24..][..4].copy_from_slice(&4_000_000_000u32.to_le_bytes());
    check_data("a.zip", Bytes(bytes), "larger than 512 MiB");
}

#[test]
fn deep_nesting_is_refused() {
    let deep =
        |open: &str, core: &str, close: &str| [open.repeat(100_000), core.into(), close.repeat(100_000)].concat();
    for expression in [deep("(", "x", ")"), deep("[", "1", "]"), deep("-", "x", ""), deep("relu(", "x", ")")] {
        check_experiment(format!("[network]\nx = 'input([1])'\ny = '{expression}'"), "200 levels");
    }
    check_experiment(format!("seed = {}", deep("[", "1", "]")), "recurs");
    check_experiment(format!("{} = 1", deep("a.", "a", "")), "recurs");
    check_data("a.npy", Bytes(npy(&"[".repeat(9000))), "header is damaged");
    check(vec![("run/run.json", text(deep("{\"a\":", "1", "}")))], "compare run", 2, "run.json");
    check(vec![(&format!("{}a.png", "a/".repeat(20)), text(""))], "data a", 2, "more than 16 deep");
    let mean = reading("input([1, 1, 1])", "path = 'a.png', transforms = [{ kind = \"mean\", file = \"mean.xml\" }]");
    check(vec![mean, ("a.png", text("")), ("mean.xml", text(deep("<a>", "", "</a>")))], "data .", 2, "mean.xml");
}

#[test]
fn networks_that_grow_without_bound_are_refused() {
    let network = |y: &str, blocks: &str| format!("[network]\nx = 'input([1000])'\ny = '{y}'\n{blocks}");
    let block = |name: &str, out: &str| format!("[blocks.{name}]\nargs = ['x']\nout = '{out}'\n");
    let doubling = (0..60).map(|level| block(&format!("b{level}"), &format!("b{0}(b{0}(x))", level + 1)));
    check_experiment(network("b0(x)", &(String::from_iter(doubling) + &block("b60", "relu(x)"))), "too large");
    check_experiment(network("repeat(1000000000, b, x)", &block("b", "relu(x)")), "10000");
    check_experiment(network("b(x)", &block("b", "b(x)")), "itself");
    check_experiment(network("dense(x, 4000000000)", ""), "elements");
}

#[test]
fn many_of_a_thing_take_no_time() {
    let many = |line: &dyn Fn(usize) -> String| String::from_iter((0..30_000).map(line));
    let network = "[network]\nx = 'input([1])'\n";
    check_experiment(many(&|at| format!("key{at} = 1\n")) + network, "more mistakes");
    check_experiment(network.to_owned() + &many(&|at| format!("key{at} = 'none{at}'\n")), "more mistakes");
    check_experiment(format!("{network}{0} = 'x'\ny = '{0}b'", "a".repeat(1_000_000)), "there is no name");
    check_experiment(network.to_owned() + &many(&|at| format!("[readers.r{at}]\nfrom = 'r0'\n")), "1000 readers");
    let log = many(&|at| format!("Finished Epoch[1 of 2]: metric{at} = 1.0 * 5;\n"));
    check(vec![("a.log", text(log))], "compare a.log", 2, "10000 different curves");
    let table = many(&|at| format!("c{at}x,")) + "last\n" + &(many(&|_| "1.5,".into()) + "2.5\n").repeat(3);
    check(vec![("a.csv", text(table))], "data a.csv", 0, "c0x to last");
}

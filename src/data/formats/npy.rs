//! NumPy's `.npy` files, and the `.npz` archives that hold several.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Arc;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use zip::ZipArchive;

use super::array::{Array, Body, Element, Kind};
use super::{Found, Request, Sink, file};
use crate::diag::{Error, Result, bail};

/// NumPy itself refuses more than 10,000.
const LONGEST_HEADER_BYTES: u64 = 16_384;
/// An array of numbers has two.
const MOST_HEADER_BRACKETS: usize = 6;

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let path = &request.path;
    if let Some((mut archive, names)) = open_archive(request)? {
        let name = request.fields[0].name();
        if !names.iter().any(|known| known == name) {
            return Err(Error::input(format!("the archive has no array `{name}`")).suggest(name, names));
        }
        let mut member = archive.by_name(&format!("{name}.npy")).map_err(damaged_archive)?;
        return read_stream(request, header(&mut member)?, &mut member, sink);
    }
    if file::is_compressed(path) {
        let mut reader = file::open_content(path)?;
        return read_stream(request, header(&mut reader)?, &mut reader, sink);
    }
    let mut opened = file::open(path)?;
    match header(&mut opened)? {
        (array, Order::C) => {
            let offset = opened.stream_position().map_err(|error| file::unreadable(path, &error))?;
            array.read(request, Body::InFile(offset), sink)
        }
        transposed => read_stream(request, transposed, &mut opened, sink),
    }
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let Some((mut archive, names)) = open_archive(request)? else {
        return Ok(vec![header(&mut file::open_content(&request.path)?)?.0.found("values")]);
    };
    let found = |name: &String| {
        let mut member = archive.by_name(&format!("{name}.npy")).map_err(damaged_archive)?;
        Ok(header(&mut member).map_err(|error| error.within(format_args!("`{name}`")))?.0.found(name))
    };
    // Beside the data may stand a single number, or anything that Python can pickle.
    let (readable, others): (Vec<_>, Vec<_>) = names.iter().map(found).partition(Result::is_ok);
    if readable.is_empty() { others } else { readable }.into_iter().collect()
}

fn damaged_archive(error: zip::result::ZipError) -> Error {
    Error::input(format!("the archive is damaged or truncated: {error}"))
}

/// The archive with the names of its arrays, if the file is one.
fn open_archive(request: &Request) -> Result<Option<(ZipArchive<File>, Vec<String>)>> {
    if file::read_exactly(file::open_content(&request.path)?, 2, &request.path)? != b"PK" {
        return Ok(None);
    }
    let archive = ZipArchive::new(file::open_seekable(&request.path)?).map_err(damaged_archive)?;
    let names = archive.file_names().flatten().filter_map(|name| name.strip_suffix(".npy").map(String::from)).collect();
    Ok(Some((archive, names)))
}

/// The library would set aside whatever length a header claims, and take twice as long for each open bracket.
fn read_header(reader: &mut dyn Read) -> io::Result<NpyHeader> {
    let mut bytes = Vec::new();
    reader.take(12).read_to_end(&mut bytes)?;
    let end = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, low, high, ..]) => 10 + u64::from(u16::from_le_bytes([low, high])),
        Some(&[_, _, a, b, c, d]) => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
        _ => 0,
    };
    if end > LONGEST_HEADER_BYTES {
        return Err(io::Error::other(format!("its header is longer than {LONGEST_HEADER_BYTES} bytes")));
    }
    reader.take(end.saturating_sub(12)).read_to_end(&mut bytes)?;
    if end > 0 && bytes.iter().skip(10).filter(|byte| b"([{".contains(byte)).count() > MOST_HEADER_BRACKETS {
        return Err(io::Error::other("its type has fields, or its header is damaged"));
    }
    NpyHeader::from_reader(bytes.as_slice())
}

fn header(reader: &mut dyn Read) -> Result<(Array, Order)> {
    let header = read_header(reader).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => file::truncated(),
        _ => Error::input(format!("this is not a readable NumPy file: {error}")),
    })?;
    let unsupported = || {
        let error = Error::input(format!("arrays of the type {} cannot be read", header.dtype().descr()));
        error.hint("save it as plain numbers or strings, with `astype`")
    };
    let DType::Plain(plain) = header.dtype() else { return Err(unsupported()) };
    let (kind, bytes) = match (plain.type_char(), plain.num_bytes()) {
        (TypeChar::Bool | TypeChar::Uint, Some(bytes @ ..=8)) => (Kind::Unsigned, bytes),
        (TypeChar::Int, Some(bytes @ ..=8)) => (Kind::Signed, bytes),
        (TypeChar::Float, Some(bytes @ ..=8)) => (Kind::Float, bytes),
        (TypeChar::ByteStr, Some(bytes)) => (Kind::Bytes, bytes),
        (TypeChar::UnicodeStr, Some(bytes)) => (Kind::Unicode, bytes),
        _ => return Err(unsupported()),
    };
    let element = Element { kind, bytes, big_endian: plain.endianness() == Endianness::Big };
    Ok((Array::new(element, header.shape().iter().map(|&length| length as usize).collect())?, header.order()))
}

fn read_stream(
    request: &Arc<Request>,
    (array, order): (Array, Order),
    reader: &mut dyn Read,
    sink: Sink,
) -> Result<()> {
    if order == Order::C {
        return array.read(request, Body::Stream(reader), sink);
    }
    if array.bytes() > request.memory_bytes {
        bail!("an array in Fortran order must fit the reader's `memory_mb`; save it with `numpy.ascontiguousarray`");
    }
    let rows = to_row_major(&array, &file::read_exactly(reader, array.bytes(), &request.path)?);
    array.read(request, Body::Stream(&mut rows.as_slice()), sink)
}

fn to_row_major(array: &Array, column_major: &[u8]) -> Vec<u8> {
    let size = array.element.bytes;
    let mut row_major = Vec::with_capacity(column_major.len());
    for index in 0..column_major.len() / size {
        // Peeling the last axis off a row-major index gives the most significant digit of the column-major one.
        let peel = |(rest, from): (usize, usize), length: &usize| (rest / length, from * length + rest % length);
        let (_, from) = array.shape().iter().rev().fold((index, 0), peel);
        row_major.extend_from_slice(&column_major[from * size..][..size]);
    }
    row_major
}

//! Compressed text, JSON lines, Parquet's codecs, folders of parts, and the limit on unpacking.

use std::io::{Cursor, Write};

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, Int32Type, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use zip::write::SimpleFileOptions;

use crate::Sample;
use crate::typed::{parquet_bytes, parquet_with};

const PAY: &str = "dept TEXT, pay DECIMAL(22,2)";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn from_base64(text: &str) -> Vec<u8> {
    base64::Engine::decode(&base64::engine::general_purpose::STANDARD, text).unwrap()
}

#[test]
fn compressed_text_is_read() {
    const TEXT: &str = "dept,pay\na,1\n";
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(TEXT.as_bytes()).unwrap();
    for (name, bytes) in [
        ("pay.csv.gz", [gzip("dept,pay\n"), gzip("a,1\n")].concat()),
        ("pay.csv.zst", zstd::encode_all(TEXT.as_bytes(), 1).unwrap()),
        ("pay.csv.bz2", bzip2.finish().unwrap()),
        (
            "pay.csv.xz",
            from_base64(
                "/Td6WFoAAATm1rRGAgAhAQwAAACPmEGcAQAMZGVwdCxwYXkKYSwxCgAAAABmB4hGAhipKwABJQ1xGcS2H7bzfQEAAAAABFla",
            ),
        ),
        ("pay.zip", zip(&[("export.csv", TEXT), ("__MACOSX/._export.csv", "")])),
        ("pay.jsonl.gz", gzip(r#"{"dept": "a", "pay": 1}"#)),
        ("pay.txt", TEXT.replace(',', "\t").into_bytes()),
    ] {
        assert_eq!(Sample::new(name, bytes).shown(PAY), "a|1.00", "{name}");
    }
    let whole = gzip(TEXT);
    Sample::new("pay.csv.gz", &whole[..whole.len() - 4]).assert_refused(PAY, "cannot be read");
    Sample::new("pay.zip", zip(&[("a.csv", TEXT), ("b.csv", TEXT)])).assert_refused(PAY, "holds 2 files");
}

#[test]
fn json_lines_keep_their_digits_and_may_lack_keys() {
    let lines = "{\"pay\": 12345678901234567890.12, \"tags\": []}\r\n\n{\"dept\": \"B\\u00fcro\", \"pay\": null}\n{}";
    let sample = Sample::new("pay.jsonl", lines);
    assert_eq!(sample.shown(PAY), "~|12345678901234567890.12 / Büro|~ / ~|~");
    sample.assert_refused("tags TEXT", "line 1, column tags: it is nested");
    Sample::new("pay.jsonl", "{\"pay\": 1}\n{\"pay\": 1, \"pay\": 2}")
        .assert_refused("pay INT", "line 2: the object has");
    Sample::new("pay.json", "[{\"pay\": 1}]").assert_refused("pay INT", "line 1: each line must be one JSON object");
}

#[test]
fn every_parquet_codec_is_read() {
    for codec in ["snappy", "gzip(1)", "brotli(1)", "lz4", "lz4_raw", "zstd(1)"] {
        let properties = WriterProperties::builder().set_compression(codec.parse::<Compression>().unwrap()).build();
        let sample = Sample::new("pay.parquet", parquet_with::<Int32Type>("int32 x", &[7], properties));
        assert_eq!(sample.shown("x INT"), "~ / 7 / ~ / 7", "{codec}");
    }
}

#[test]
fn a_page_with_a_wrong_checksum_is_refused() {
    // The Rust library writes no checksums. This is pyarrow's file of a column x with the value 0x01020304.
    let mut bytes = from_base64(
        "UEFSMRUGFQwVDBWEyPqXAUwVAhUAFQIVABUEFQASHAAAAAIBBAMCARUEGSw1ABgGc2NoZW1hFQIAFQIlAhgBeAAWAhkcGRwmABwVAhklBgAZ\
         GAF4FQAWAhZIFkgmCEkcFQAVABUCADwpBhkmAAIAAAAWSBYCJggWSAAoIHBhcnF1ZXQtY3BwLWFycm93IHZlcnNpb24gMjcuMC4wGRwcAAAA\
         egAAAFBBUjE=",
    );
    assert_eq!(Sample::new("pay.parquet", &bytes).shown("x INT"), "16909060");
    let value = bytes.windows(4).position(|word| word == [4, 3, 2, 1]).unwrap();
    bytes[value] ^= 0x40;
    Sample::new("pay.parquet", &bytes).assert_refused("x INT", "checksum");
}

#[test]
fn a_duration_needs_its_unit() {
    // Arrow's schema for a column x of durations in microseconds.
    let schema = "/////3AAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAEAAAAUAAAAEAAUAAgABgAHAAwAAAAQABAAAAAA\
         AAESEAAAABgAAAAEAAAAAAAAAAEAAAB4AAYACAAGAAYAAAAAAAIA";
    let metadata = vec![KeyValue::new("ARROW:schema".into(), schema.to_owned())];
    let properties = WriterProperties::builder().set_key_value_metadata(Some(metadata)).build();
    let sample = Sample::new("pay.parquet", parquet_with::<Int64Type>("int64 x", &[5_400_000_000], properties));
    sample.assert_refused("x BIGINT", "row 2, column x: the value is a duration");
    assert_eq!(sample.recipe("durations = 'hours'").shown("x DECIMAL(3,1)"), "~ / 1.5 / ~ / 1.5");
}

#[test]
fn a_folder_of_parts_is_one_table() {
    let part = |value| parquet_bytes::<Int32Type>("int32 x", &[value]);
    let sample = Sample::folder(&[
        ("year=2024/town=St%20Ives/part-0.parquet", &part(1)),
        ("year=2025/town=__HIVE_DEFAULT_PARTITION__/part-0.parquet", &part(2)),
        ("year=2025/.part-0.parquet.crc", b""),
        ("_SUCCESS", b""),
    ]);
    let first = "~|2024|St Ives / 1|2024|St Ives";
    let second = "~|2025|~ / 2|2025|~";
    assert_eq!(sample.shown("x INT, year INT, town TEXT"), format!("{first} / {first} / {second} / {second}"));
    sample.assert_refused("x INT CHECK (x < 2)", "__/part-0.parquet, row 2, column x");
    let texts = Sample::folder(&[("part-0.csv", b"x\n1\n"), ("part-1.csv", b""), ("part-2.csv", b"x\n1\n")]);
    assert_eq!(texts.shown("x INT"), "1 / 1");
    texts.assert_refused("x INT UNIQUE", "must be unique");
    for stray in ["notes.md", "_delta_log/0.json", "_temporary/part-1.parquet"] {
        let name = stray.split('/').next().unwrap();
        Sample::folder(&[("part-0.parquet", &part(1)), (stray, b"")]).assert_refused("x INT", name);
    }
}

#[test]
fn a_file_that_unpacks_past_the_limit_is_refused() {
    let rows = format!("x\n{}", "a\n".repeat(600_000));
    let repeated = vec![ByteArray::from(vec![b'a'; 4000]); 300];
    let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None).build();
    for sample in [
        Sample::new("pay.csv.gz", gzip(&rows)),
        Sample::new("pay.zip", zip(&[("pay.csv", &rows)])),
        Sample::new("pay.parquet", parquet_with::<ByteArrayType>("binary x (STRING)", &repeated, properties)),
        Sample::new("pay.parquet", parquet_bytes::<Int32Type>("int32 x", &[0; 200_000])),
    ] {
        sample.recipe("max_unpacked_mb = 1").assert_refused("x VARCHAR(4000)", "more than the limit of 1 MB");
    }
    let bomb = zstd::encode_all(&vec![b'\n'; 1 << 20][..], 1).unwrap().repeat(4000);
    Sample::new("pay.csv.zst", bomb).assert_refused("x TEXT", "more than the limit of 200 MB");
}

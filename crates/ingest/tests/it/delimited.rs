//! Delimited text: separators, quotes, encodings, and where faults are reported.
use orq_catalog::Value;
use orq_ingest::{MAX_LISTED_FAULTS, read, validate};
use proptest::prelude::*;

use crate::{NO_SQL, Sample, table};

const PAY: &str = "id INT PRIMARY KEY, home_town VARCHAR(12), amount DECIMAL(8,2) NOT NULL CHECK (amount > -100)";
const CLEAN: &str = "id,home_town,amount\n1,Zürich,1234.50\n2,\"Ely, \"\"N\"\"\",-7.25\n3,,0\n";
const RIGHT: &str = "1|Zürich|1234.50 / 2|Ely, \"N\"|-7.25 / 3|~|0.00";

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_clean_file_gets_no_note() {
    assert_eq!((Sample::csv(CLEAN).shown(PAY), Sample::csv(CLEAN).notes(PAY)), (RIGHT.into(), String::new()));
}

#[test]
fn other_ways_to_save_give_the_same_rows() {
    let separated = |by: &str| CLEAN.replace(',', by).replace(&format!("Ely{by}"), "Ely,");
    for (content, note) in [
        (format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")), ""),
        (CLEAN.replace('\n', "\r"), ""),
        (CLEAN.replace('\n', "\r\r\n") + "\x1a", ""),
        (CLEAN.trim_end().to_owned(), ""),
        (CLEAN.replace("id,home_town,amount", "\"ID\", Home Town ,AMOUNT"), ""),
        (CLEAN.replace("\n2", "\n\n  \n,,\n\"\",\"\",\"\"\n2"), "empty fields are skipped"),
        (format!("\"Q1\" pay, by id\nid,,\n\n{CLEAN}"), "header is on line 4"),
        (CLEAN.replace("\n3", "\n\u{feff}id,home_town,amount\n3"), "repeats the header"),
        (CLEAN.replace('\n', ",\n"), ""),
        (CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1), "more empty fields"),
        (CLEAN.replace('\n', ",x\n"), "not read: 'x'"),
        (format!("sep=;\n{}", separated(";").replace('.', ",")), "decimal comma"),
        (separated("\t"), "a tab"),
        (separated("|"), "a bar"),
        (separated(", "), "spaces after separators"),
    ] {
        let sample = Sample::csv(&content);
        assert_eq!(sample.shown(PAY), RIGHT, "{content:?}");
        assert!(sample.notes(PAY).contains(note), "{content:?}");
    }
    assert_eq!(Sample::csv(separated(":")).with(|options| options.separator = ":".parse().ok()).shown(PAY), RIGHT);
}

#[test]
fn an_encoding_is_read_from_the_file_or_asked_for() {
    let marked = format!("\u{feff}{CLEAN}");
    for bytes in [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes), marked.into_bytes()] {
        let sample = Sample::csv(bytes);
        assert_eq!(sample.shown(PAY), RIGHT);
        assert_eq!(sample.recipe("encoding = 'windows-1252'").shown(PAY), RIGHT);
    }
    let unmarked = Sample::csv(utf16(CLEAN, u16::to_be_bytes));
    unmarked.assert_refused(PAY, "encoding = ");
    assert_eq!(unmarked.recipe("encoding = 'utf-16be'").shown(PAY), RIGHT);
    Sample::csv(b"t\n\x81\n")
        .recipe("encoding = 'shift_jis'")
        .assert_refused("t TEXT", "line 2: the text is not valid");
    let legacy = Sample::csv(CLEAN.chars().map(|c| c as u8).collect::<Vec<_>>());
    legacy.assert_refused(PAY, "line 2: the text is not UTF-8");
    legacy.assert_refused(PAY, "--encoding windows-1252 this field reads 'Zürich'");
    assert_eq!(legacy.with(|options| options.encoding = "Latin-1".parse().ok()).shown(PAY), RIGHT);
}

#[test]
fn a_fault_has_its_file_line_and_column() {
    for (from, to, message) in [
        ("-7.25", "seven", "pay.csv, line 3, column amount: 'seven' is not a number"),
        ("-7.25", "-700", "line 3, column amount: -700.00 fails the column's CHECK"),
        ("-7.25", "-7.255", "line 3, column amount: -7.255 has more fractional digits"),
        ("\n2,", "\n4294967298,", "line 3, column id: 4294967298 is outside the range of INTEGER"),
        (",0\n", ",NA\n", "line 4, column amount: the value is missing"),
        ("Zürich", "Zürich-Altstetten", "line 2, column home_town: 'Zürich-Altstetten' is 18 bytes"),
        ("Zürich,1234.50\n2", "\"a\r\nb\",1\n\n1", "line 5: the key (id) = (1) must be unique, but is also on line 2"),
        ("amount", "amonut", "line 1: the header lacks 'amount', which table pay has; is 'amonut' meant"),
        ("amount", "amount,amount", "names column amount twice"),
        ("id,home_town,amount\n", "", "no header"),
        ("-7.25", "-7.25,9", "line 3: the row has 4 fields, but the header has 3"),
        ("-7.25", "-7.25,", "line 3: the row has 4 fields, but line 2 has 3"),
        (",0\n", "", "line 4: the row has 2 fields"),
        ("3,,0", "3,\"Ayr,0", "line 4: the quote that opens field 2 is never closed"),
        ("Zürich", "\"Zürich", "line 2: field 2 (home_town) goes on after its closing quote"),
        (CLEAN, "", "empty"),
    ] {
        Sample::csv(CLEAN.replace(from, to)).assert_refused(PAY, message);
    }
}

#[test]
fn text_is_kept_as_written() {
    let sample = Sample::csv("a,b\n\"\",\nNULL,NULL\n x ,\"\"\n5\" pipe,\\N\n");
    assert_eq!(sample.recipe("null = []").shown("a TEXT, b INT"), "|~ / NULL|~ /  x |~ / 5\" pipe|~");
    assert_eq!(Sample::csv("a_b,ab,A\n1,2,3\n").shown("ab INT, a_b INT, a INT"), "2|1|3");
}

#[test]
fn text_that_may_not_match_as_meant_gets_a_note() {
    let sample = Sample::csv("cafe\u{301},n\n\"Zu\u{308}rich\",\"\"\n");
    assert_eq!(sample.shown("café TEXT, n INT"), "Zu\u{308}rich|~");
    let notes = sample.notes("café TEXT, n INT");
    assert!(notes.contains("not NFC") && notes.contains("an empty string in a text column"), "{notes}");
}

#[test]
fn an_empty_line_is_null_only_in_a_file_of_one_column() {
    assert_eq!(Sample::csv("n\n1,5\n\n2\n\n").shown("n DECIMAL(3,1)"), "1.5 / ~ / 2.0");
    assert_eq!(Sample::csv("n\n1\n\n").recipe("empty_rows = 'keep'").shown("n INT"), "1 / ~");
    assert_eq!(Sample::csv("n;other\n1;x\n\n;y\n").shown("n INT"), "1 / ~");
    Sample::csv("t\na,b\n").assert_refused("t TEXT", "--separator");
}

#[test]
fn tbl_has_no_header_and_no_quoting() {
    assert_eq!(Sample::new("pay.tbl", "1|\"a, b |2.50|\n2||3|\n").shown(PAY), "1|\"a, b |2.50 / 2|~|3.00");
    Sample::new("pay.tbl", "1|a|\n").assert_refused(PAY, "line 1: the row has 2 fields, but the table has 3");
}

#[test]
fn columns_that_are_not_kept_are_still_checked() {
    let table = table("id INT PRIMARY KEY, a INT, b INT CHECK (b % 2 = 0), c INT");
    let outcome = |content| {
        let sample = Sample::csv(content);
        read(&sample.path, &table, &[false, true, false, false], &sample.options, NO_SQL)
    };
    let (data, _) = outcome("id,a,b,c\n\n1,2,4,4\n").unwrap();
    assert_eq!(data.columns.iter().map(Option::is_some).collect::<Vec<_>>(), [false, true, true, false]);
    assert!(data.place(0).ends_with("pay.csv, line 3"));
    assert_eq!(outcome("id,a,b,c\n1,2,4,x\n").unwrap_err().column.as_deref(), Some("c"));
    assert_eq!(outcome("id,a,b,c\n1,2,4,4\n1,2,4,4\n").unwrap_err().line, Some(3));
}

#[test]
fn validation_lists_faults_in_order_and_counts_the_rest() {
    let sample = Sample::csv(format!("id,n\n1,1\nx,y\n1,z\n2\n{}", ",1\n".repeat(200)));
    let report = validate(&sample.path, &table("id INT PRIMARY KEY, n INT"), &sample.options, NO_SQL).unwrap();
    let places: Vec<_> =
        report.faults[..5].iter().map(|fault| (fault.line.unwrap(), fault.column.as_deref())).collect();
    assert_eq!(places, [(3, Some("id")), (3, Some("n")), (4, Some("n")), (4, None), (5, None)]);
    assert_eq!((report.rows, report.faults.len(), report.unlisted_faults), (204, MAX_LISTED_FAULTS, 105));
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    /// The title's length moves the end of the first block through every part of the rows.
    #[test]
    fn fields_survive_any_cut_between_blocks(
        texts in prop::collection::vec("[a€,\"\r\n]{0,5}", 8),
        title in (1usize << 17) - 110..1 << 17,
    ) {
        let line = |text: &String| {
            if text.is_empty() || text.contains([',', '"', '\r', '\n']) {
                format!("1,\"{}\"\r\n", text.replace('"', "\"\""))
            } else {
                format!("1,{text}\r\n")
            }
        };
        let content = format!("{}\r\nn,t\r\n{}", "x".repeat(title), texts.iter().map(line).collect::<String>());
        let expected: Vec<Vec<Value>> = texts.into_iter().map(|text| vec![1.into(), text.into()]).collect();
        prop_assert_eq!(Sample::csv(content).read("n INT, t TEXT").unwrap().0, expected);
    }
}

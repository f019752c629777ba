//! The ways in which numbers, dates and truth values are written.
use orq_catalog::Decimal;
use proptest::prelude::*;

use crate::Sample;

/// Makes a file whose column `x` has these values.
fn column(separator: char, values: &[&str]) -> Sample {
    let lines: String = values.iter().map(|value| format!("\"{value}\"{separator}1\n")).collect();
    Sample::csv(format!("x{separator}other\n{lines}"))
}

#[test]
fn numbers_are_read_as_exported() {
    for written in [
        "-1234.5",
        " -1234.500 ",
        "-1,234.50",
        "-1.234,5",
        "-1 234,50",
        "-1\u{202f}234,5",
        "-1'234.5",
        "−1234.5",
        "(1,234.50)",
        "1234.50-",
        "-1.2345E+03",
        "-12345e-1",
        "-$1,234.50",
        "-1.234,50 €",
        "-0001234.5",
    ] {
        assert_eq!(column(',', &[written]).shown("x DECIMAL(8,2)"), "-1234.50", "{written}");
    }
    assert_eq!(
        column(',', &["2.0", "+3", "1e5", "12,34,567", "na", ""]).shown("x INT"),
        "2 / 3 / 100000 / 1234567 / ~ / ~"
    );
    let long = format!("0.{}", "6".repeat(60));
    assert_eq!(column(',', &[&long, "-5e-13"]).shown("x REAL"), "0.666666666667 / -0.000000000001");
    assert_eq!(column(',', &["N/A", "#N/A", "NaN", "nan", "<NA>"]).shown("x INT"), "~ / ~ / ~ / ~ / ~");
}

#[test]
fn only_the_error_of_a_float_is_rounded_away() {
    let noisy = ["3.3000000000000003", "0.200000000000728", "-0.09999999999999998", "19.989999771118164"];
    assert_eq!(column(',', &noisy).shown("x DECIMAL(8,2)"), "3.30 / 0.20 / -0.10 / 19.99");
    assert_eq!(column(',', &["2.9999999999999996"]).shown("x INT"), "3");
    for written in ["3.3000001", "42894.2144705319", "0.3333333333333333", "5.551115123125783e-17"] {
        column(',', &[written]).assert_refused("x DECIMAL(8,2)", "round = true");
    }
    let small = column(',', &["4e-13", "0.126"]);
    small.assert_refused("x REAL", "line 2, column x: '4e-13' is too small");
    assert_eq!(small.recipe("round = true").shown("x DECIMAL(3,2)"), "0.00 / 0.13");
}

#[test]
fn a_number_that_would_change_is_refused() {
    for (written, why) in [
        ("1,23,4", "not a number"),
        ("1 2", "not a number"),
        ("--1", "not a number"),
        ("Infinity", "not a number"),
        ("1e", "not a number"),
        ("-", "null = [\"-\"] makes it NULL"),
        ("5%", "percentage"),
        ("1.2345", "fractional digits"),
        ("1e-9999", "fractional digits"),
        ("1e9999", "outside the range"),
        ("1.23457E+15", "last digits"),
        ("1.2345678901234568e+17", "last digits"),
        ("1.2345678901234568E16", "last digits"),
        ("123456789012345680.0", "last digits"),
    ] {
        column(',', &[written]).assert_refused("x BIGINT", why);
    }
    column(',', &["$1", "€2"]).assert_refused("x INT", "another currency");
    column(',', &[&format!("1.{}1", "0".repeat(50))]).assert_refused("x DECIMAL(38,30)", "fractional digits");
    column(',', &["1000000000000000.1"]).assert_refused("x REAL", "outside the range");
}

#[test]
fn the_whole_file_decides_the_decimal_mark() {
    let x = "x DECIMAL(9,3)";
    assert_eq!(column(';', &["1.234", "2,5"]).shown("x DECIMAL(9,1)"), "1234.0 / 2.5");
    assert_eq!(column(';', &["1,234", "2.5"]).shown(x), "1234.000 / 2.500");
    assert_eq!(column(',', &["1,234", "0,125"]).shown(x), "1.234 / 0.125");
    assert_eq!(column(',', &["1.234"]).shown(x), "1.234");
    assert_eq!(column(',', &["1,234"]).shown("x INT"), "1234");
    let thousands = column(',', &["2.500", "45.000", "950"]);
    thousands.assert_refused("x REAL", "decimal_mark = \"comma\"");
    column(',', &["2.500"]).assert_refused("x DECIMAL(8,2)", "ambiguous");
    assert_eq!(thousands.recipe("decimal_mark = 'comma'").shown("x INT"), "2500 / 45000 / 950");
    for sample in [column('\t', &["1.234"]), column(';', &["1.234"]), column(';', &["1,234"]), column(',', &["1,234"])]
    {
        sample.assert_refused(x, "line 2, column x: '1");
        sample.assert_refused(x, "ambiguous, and no other value decides; pass --decimal-mark");
    }
    column(';', &["-7,255"]).assert_refused("x DECIMAL(8,2)", "ambiguous");
    column(';', &["1,5", "2.5"]).assert_refused(x, "line 3, column x: '2.5' cannot be read with a decimal comma");
    assert_eq!(column(';', &["1,234"]).with(|options| options.decimal_mark = ",".parse().ok()).shown(x), "1.234");
}

#[test]
fn dates_are_read_as_exported() {
    for written in [
        "2024-03-25",
        "2024/3/25",
        "20240325",
        "25.03.2024",
        "3/25/2024",
        "25-Mar-2024",
        "25MAR2024",
        "March 25, 2024",
        "Monday, 25th March 2024",
        "2024-03-25 00:00:00",
        "2024-03-25T00:00:00.000Z",
        "3/25/2024 12:00 AM",
    ] {
        assert_eq!(column(',', &[written]).shown("x DATE"), "2024-03-25", "{written}");
    }
    let moments = column(',', &["2024-03-25", "25.03.2024 7:05", "2024-03-25 1:02:03.50 pm"]);
    assert_eq!(moments.shown("x TIMESTAMP"), "2024-03-25 00:00:00 / 2024-03-25 07:05:00 / 2024-03-25 13:02:03.5");
    for (written, why) in [
        ("2023-02-29", "not a day"),
        ("31/31/2024", "not a day"),
        ("3/25/24", "century"),
        ("45376", "not a date"),
        ("2024-03", "not a date"),
        ("2024-03-25 10:00", "time of day"),
        ("2024-03-25 00:00+01:00", "time zone"),
        ("2024-03-25 0:00:00.0000001", "microsecond"),
        ("2024-03-25 x", "time of day"),
    ] {
        column(',', &[written]).assert_refused("x DATE", why);
    }
}

#[test]
fn an_offset_is_turned_to_utc() {
    for written in [
        "2023-06-30 22:15:01+02",
        "2023-06-30T16:45:01-03:30",
        "2023-07-01 01:45:01 +0530",
        "2023-06-30 10:15:01 PM GMT+2",
        "2023-06-30T22:15:01+02:00[Europe/Paris]",
    ] {
        assert_eq!(column(',', &[written]).shown("x TIMESTAMP"), "2023-06-30 20:15:01", "{written}");
    }
    column(',', &["2023-06-30 22:15 CET"]).assert_refused("x TIMESTAMP", "not an offset");
    let mixed = column(',', &["2023-06-30 22:15+02", "2023-06-30 22:15"]);
    mixed.assert_refused("x TIMESTAMP", "line 3, column x: '2023-06-30 22:15' is in a column where only some");
    assert_eq!(
        mixed.recipe("zoneless_times = 'utc'").shown("x TIMESTAMP"),
        "2023-06-30 20:15:00 / 2023-06-30 22:15:00"
    );
    let fine = column(',', &["2023-06-30 23:59:59.9999996"]);
    assert_eq!(fine.recipe("round = true").shown("x TIMESTAMP"), "2023-07-01 00:00:00");
}

#[test]
fn the_whole_file_decides_the_date_order() {
    let x = "x DATE CHECK (x < '2024-04-01')";
    assert_eq!(column(',', &["03/04/2024", "01/13/2024"]).shown(x), "2024-03-04 / 2024-01-13");
    assert_eq!(column(',', &["04/03/2024", "13/01/2024"]).shown(x), "2024-03-04 / 2024-01-13");
    assert_eq!(column(',', &["01/01/2024"]).shown(x), "2024-01-01");
    assert_eq!(Sample::csv("a,b\n1/2/2024,1/20/2024\n").shown("a DATE, b DATE"), "2024-01-02|2024-01-20");
    column(',', &["03/04/2024"]).assert_refused(x, "ambiguous, and no other value decides; pass --date-order dmy");
    column(',', &["13/01/2024", "01/13/2024"]).assert_refused(x, "as '13/01/2024' on line 2 shows");
    assert_eq!(
        column(',', &["03/04/2024"]).with(|options| options.date_order = "mdy".parse().ok()).shown(x),
        "2024-03-04"
    );
}

#[test]
fn booleans_are_read_as_typed() {
    assert_eq!(column(',', &["Yes", "F", "1", "FALSCH", "NULL"]).shown("x BOOLEAN"), "true / false / true / false / ~");
    column(',', &["2"]).assert_refused("x BOOLEAN", "neither true nor false");
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn numbers_agree_with_exact_arithmetic(written in "-?[0-9]{2,22}(\\.[0-9]{1,9}0{0,20})?(e-?[0-9]{1,2})?") {
        let exact: Decimal = written.parse().unwrap();
        let fitting = exact.rescale(6).filter(|scaled| scaled.units.magnitude().to_string().len() <= 30);
        let read = column(',', &["0.5", &written]).read("x DECIMAL(30,6)").ok();
        prop_assert_eq!(read.map(|(rows, _)| rows[1][0].clone()), fitting.map(Into::into));
    }
}

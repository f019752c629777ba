//! What stands among and under a file's rows.

use crate::Sample;

const PAY: &str = "dept TEXT, pay INT";
const ROWS: &str = "dept,pay\na,100\nb,200\nc,50\n";
const RIGHT: &str = "a|100 / b|200 / c|50";

#[test]
fn totals_are_refused_or_left_out() {
    for (content, line) in [
        (format!("{ROWS}Total,350\n"), 5),
        (format!("{ROWS}\nSumme:,351\n"), 6),
        (format!("{ROWS},350\n"), 5),
        (format!("{ROWS}Average,117\n"), 5),
        ("dept,pay\nAll,350\na,100\nb,200\nc,50\n".into(), 2),
        ("dept,pay\na,100\nb,200\nNorth Total,300\nc,50\nSouth Total,50\nGrand Total,350\n".into(), 4),
    ] {
        let sample = Sample::csv(&content);
        sample.assert_refused(PAY, &format!("line {line}: the row looks like a total"));
        assert_eq!(sample.recipe("totals = 'skip'").shown(PAY), RIGHT, "{content}");
    }
    let numbered = Sample::csv("id,pay\n1,5\n2,6\nTotal,11\n");
    numbered.assert_refused("id INT, pay INT", "totals = \"skip\"");
    assert_eq!(numbered.recipe("totals = 'skip'").shown("id INT, pay INT"), "1|5 / 2|6");
    let kept = Sample::csv(format!("{ROWS}Total,350\n"));
    assert_eq!(kept.recipe("totals = 'keep'").shown(PAY), format!("{RIGHT} / Total|350"));
}

#[test]
fn rows_that_only_resemble_totals_are_data() {
    assert_eq!(Sample::csv("dept,pay\nBP,5\nShell,9\nTotal,7\n").shown(PAY), "BP|5 / Shell|9 / Total|7");
    assert_eq!(Sample::csv("dept,pay\na,1\nb,2\n,3\nc,\n").shown(PAY), "a|1 / b|2 / ~|3 / c|~");
}

#[test]
fn a_note_under_the_table_is_refused_or_left_out() {
    for note in ["\nestimates,", "* estimate,", "Source: payroll,", "These figures are not final,", "(3 rows)"] {
        let sample = Sample::csv(format!("{ROWS}{note}\n\n"));
        sample.assert_refused(PAY, "footer = 1");
        assert_eq!(sample.recipe("footer = 1").shown(PAY), RIGHT, "{note}");
    }
    let sample = Sample::csv(format!("{ROWS}\nd,\n"));
    assert_eq!(sample.recipe("footer = 0").shown(PAY), format!("{RIGHT} / d|~"));
    assert_eq!(sample.recipe("skip_rows = [2, 6]").shown(PAY), "b|200 / c|50");
}

#[test]
fn a_recipe_decides_on_empty_rows_and_repeated_headers() {
    assert_eq!(Sample::csv("dept,pay\n,\n\na,1\n").recipe("empty_rows = 'keep'").shown(PAY), "~|~ / a|1");
    let joined = Sample::csv("a,b\nx,y\na,b\n");
    joined.assert_refused("a TEXT, b TEXT", "line 3: the row repeats the header");
    assert_eq!(joined.recipe("repeated_header = 'skip'").shown("a TEXT, b TEXT"), "x|y");
    assert_eq!(joined.recipe("repeated_header = 'keep'").shown("a TEXT, b TEXT"), "x|y / a|b");
}

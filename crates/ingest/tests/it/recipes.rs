//! A recipe's keys, and the help in writing one.

use crate::{NO_SQL, Sample, table};

const PAY: &str = "dept TEXT, pay INT";

#[test]
fn the_recipe_that_a_refusal_proposes_reads_the_file() {
    for header in ["Abteilung;Lohn \"brutto\"", "Lohn's;pay"] {
        let sample = Sample::csv(format!("{header}\na;100\n"));
        let refusal = orq_ingest::validate(&sample.path, &table(PAY), &sample.options, NO_SQL).unwrap_err();
        assert!(refusal.message.contains("Lohn"), "{refusal}");
        let help = refusal.help.unwrap();
        assert_eq!(sample.recipe(help.split_once('\n').unwrap().1).shown(PAY), "a|100");
    }
}

#[test]
fn a_renamed_column_is_read_as_the_table_types_it() {
    let sample = Sample::csv("Code,pay\n250.10,1\n");
    assert_eq!(
        sample.recipe("[columns]\ndept = '\"Code\"'\nagain = 'pay'").shown("dept TEXT, pay INT, again INT"),
        "250.10|1|1"
    );
}

#[test]
fn a_recipe_places_the_header_or_says_that_there_is_none() {
    let sample = Sample::csv("a;100\nb;200\n");
    assert_eq!(sample.recipe("header = 0").shown(PAY), "a|100 / b|200");
    assert_eq!(sample.recipe("header = 0\n[columns]\npay = 'column2'").shown("pay INT"), "100 / 200");
    let late = Sample::csv(format!("dept,pay\n{}dept,pay\na,1\n", "x\n".repeat(200)));
    assert_eq!(late.recipe("header = 202").shown(PAY), "a|1");
}

#[test]
fn a_recipe_wins_over_the_options_and_may_lie_elsewhere() {
    let sample = Sample::csv("day\n03/04/2024\n").with(|options| options.date_order = "mdy".parse().ok());
    assert_eq!(sample.recipe("date-order = 'dmy'").shown("day DATE"), "2024-04-03");
    let other = Sample::new("other.toml", "\u{feff}null = ['03/04/2024']");
    assert_eq!(sample.with(|options| options.recipe = Some(other.path.clone())).shown("day DATE"), "~");
}

#[test]
fn a_faulty_recipe_is_refused_with_its_place() {
    let sample = Sample::csv("dept,pay\na,1\n");
    for (recipe, message) in [
        ("\nnul = []", "pay.toml, line 2: the recipe is not valid: unknown field `nul`"),
        ("totals = 'drop'", "expected `skip` or `keep`"),
        ("encoding = 'klingon'", "expected an encoding"),
        ("[columns]\npya = '1'", "has no column pya; did you mean pay?"),
        ("[columns]\npay = '1 +'", "pay.toml, column pay: syntax error"),
        ("[columns]\npay = '1) FROM t WHERE (true'", "is not one SQL expression"),
        ("[columns]\npay = '(SELECT 1)'", "cannot have a subquery"),
        ("[columns]\npay = '\"Lohn\" + 1'", "the header lacks 'Lohn', which the recipe uses"),
    ] {
        sample.recipe(recipe).assert_refused(PAY, message);
    }
}

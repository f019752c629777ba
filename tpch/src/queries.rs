//! The queries' texts, with the parameters that the specification validates them with.

use std::ops::RangeInclusive;

use tpchgen::q_and_a::queries;

/// The queries' numbers.
pub const QUERIES: RangeInclusive<usize> = 1..=22;

/// Returns the query as one statement, without a final semicolon.
///
/// # Panics
///
/// If `number` is not in [`QUERIES`].
pub fn query(number: usize, scale: f64) -> String {
    let template = i32::try_from(number).ok().and_then(queries::query).expect("TPC-H has queries 1 to 22");
    let mut sql = one_statement(template);
    // The last goes first, so that `:1` does not match the start of `:10`.
    for (index, value) in parameters(number, scale).iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    if let Some(rows) = row_limit(number) {
        sql += &format!("\nlimit {rows}");
    }
    sql.replace('\t', "  ")
}

/// Turns a template that creates a view, selects from it and drops it into a `WITH`.
fn one_statement(template: &str) -> String {
    let mut statements = template.split(';').map(str::trim);
    let first = statements.next().unwrap_or_default();
    if let Some(view) = first.strip_prefix("create view ")
        && let Some((name, body)) = view.split_once(" as\n")
        && let Some(select) = statements.next()
    {
        // `:s` stands for a number that keeps the views of concurrent runs apart.
        return format!("with {name} as (\n{body}\n)\n{select}").replace(":s", "0");
    }
    first.into()
}

fn parameters(number: usize, scale: f64) -> Vec<String> {
    let fraction = format!("{:.12}", 0.0001 / scale);
    let values: &[&str] = match number {
        1 => &["90"],
        2 => &["15", "BRASS", "EUROPE"],
        3 => &["BUILDING", "1995-03-15"],
        4 => &["1993-07-01"],
        5 => &["ASIA", "1994-01-01"],
        6 => &["1994-01-01", "0.06", "24"],
        7 => &["FRANCE", "GERMANY"],
        8 => &["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"],
        9 => &["green"],
        10 => &["1993-10-01"],
        11 => &["GERMANY", fraction.trim_end_matches('0').trim_end_matches('.')],
        12 => &["MAIL", "SHIP", "1994-01-01"],
        13 => &["special", "requests"],
        14 => &["1995-09-01"],
        15 => &["1996-01-01"],
        16 => &["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"],
        17 => &["Brand#23", "MED BOX"],
        18 => &["300"],
        19 => &["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"],
        20 => &["forest", "1994-01-01", "CANADA"],
        21 => &["SAUDI ARABIA"],
        22 => &["13", "31", "23", "29", "30", "18", "17"],
        _ => &[],
    };
    values.iter().map(|&value| value.into()).collect()
}

fn row_limit(number: usize) -> Option<u32> {
    match number {
        2 | 18 | 21 => Some(100),
        3 => Some(10),
        10 => Some(20),
        _ => None,
    }
}

//! The tables' definitions. Each `CHECK` is a domain that clause 4.2 of the specification publishes.

use crate::sizes::{Sizes, suppliers_of_a_part_differ};

/// Returns `CREATE TABLE` statements with types, primary and foreign keys and, if `checks`, the columns' domains.
///
/// At some scales below 0.03 the generator repeats keys of `partsupp`, which then has no primary key.
pub fn schema(scale: f64, checks: bool) -> String {
    tables(scale).iter().map(|table| table.statement(checks, true)).collect()
}

/// Returns the [`schema`] with no primary or foreign key.
pub fn schema_without_keys(scale: f64, checks: bool) -> String {
    tables(scale).iter().map(|table| table.statement(checks, false)).collect()
}

struct Table {
    name: &'static str,
    columns: Vec<Column>,
    keys: Vec<String>,
}

struct Column {
    name: &'static str,
    sql_type: String,
    /// This follows the column's name in its `CHECK`.
    domain: Option<String>,
}

impl Table {
    fn statement(&self, checks: bool, keys: bool) -> String {
        let mut lines = Vec::new();
        for Column { name, sql_type, domain } in &self.columns {
            lines.push(match domain {
                Some(domain) if checks => format!("{name} {sql_type} NOT NULL CHECK ({name} {domain})"),
                _ => format!("{name} {sql_type} NOT NULL"),
            });
        }
        if keys {
            lines.extend_from_slice(&self.keys);
        }
        format!("CREATE TABLE {} (\n  {}\n);\n", self.name, lines.join(",\n  "))
    }
}

fn tables(scale: f64) -> [Table; 8] {
    let sizes = Sizes::at(scale);
    let region_key = |name| integer(name, 0, 4);
    let nation_key = |name| integer(name, 0, 24);
    let part_key = |name| integer(name, 1, sizes.parts);
    let supplier_key = |name| integer(name, 1, sizes.suppliers);
    let customer_key = |name| integer(name, 1, sizes.customers);
    // Orders use 8 keys of every 32.
    let order_key = |name| integer(name, 1, sizes.orders.saturating_mul(4));
    let balance = |name| decimal(name, "-999.99", "9999.99");
    let digits = ["1", "2", "3", "4", "5"];
    let partsupp_has_key = suppliers_of_a_part_differ(scale);

    let region = Table {
        name: "region",
        columns: vec![region_key("r_regionkey"), text("r_name", 25), text("r_comment", 152)],
        keys: vec![primary("r_regionkey")],
    };
    let nation = Table {
        name: "nation",
        columns: vec![nation_key("n_nationkey"), text("n_name", 25), region_key("n_regionkey"), text("n_comment", 152)],
        keys: vec![primary("n_nationkey"), foreign("n_regionkey", "region", "r_regionkey")],
    };
    let part = Table {
        name: "part",
        columns: vec![
            part_key("p_partkey"),
            text("p_name", 55),
            text("p_mfgr", 25),
            text("p_brand", 10).composed_of(&[&["Brand#"], &digits, &digits], ""),
            text("p_type", 25).composed_of(
                &[
                    &["STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"],
                    &["ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED"],
                    &["TIN", "NICKEL", "BRASS", "STEEL", "COPPER"],
                ],
                " ",
            ),
            integer("p_size", 1, 50),
            text("p_container", 10).composed_of(
                &[&["SM", "LG", "MED", "JUMBO", "WRAP"], &["CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM"]],
                " ",
            ),
            decimal("p_retailprice", "900", "2100"),
            text("p_comment", 23),
        ],
        keys: vec![primary("p_partkey")],
    };
    let supplier = Table {
        name: "supplier",
        columns: vec![
            supplier_key("s_suppkey"),
            text("s_name", 25),
            text("s_address", 40),
            nation_key("s_nationkey"),
            text("s_phone", 15),
            balance("s_acctbal"),
            text("s_comment", 101),
        ],
        keys: vec![primary("s_suppkey"), foreign("s_nationkey", "nation", "n_nationkey")],
    };
    let mut partsupp = Table {
        name: "partsupp",
        columns: vec![
            part_key("ps_partkey"),
            supplier_key("ps_suppkey"),
            integer("ps_availqty", 1, 9999),
            decimal("ps_supplycost", "1", "1000"),
            text("ps_comment", 199),
        ],
        keys: vec![foreign("ps_partkey", "part", "p_partkey"), foreign("ps_suppkey", "supplier", "s_suppkey")],
    };
    let customer = Table {
        name: "customer",
        columns: vec![
            customer_key("c_custkey"),
            text("c_name", 25),
            text("c_address", 40),
            nation_key("c_nationkey"),
            text("c_phone", 15),
            balance("c_acctbal"),
            text("c_mktsegment", 10).one_of(&["AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD"]),
            text("c_comment", 117),
        ],
        keys: vec![primary("c_custkey"), foreign("c_nationkey", "nation", "n_nationkey")],
    };
    let orders = Table {
        name: "orders",
        columns: vec![
            order_key("o_orderkey"),
            customer_key("o_custkey"),
            text("o_orderstatus", 1).one_of(&["F", "O", "P"]),
            decimal("o_totalprice", "0", "800000"),
            date("o_orderdate"),
            text("o_orderpriority", 15).one_of(&["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"]),
            text("o_clerk", 15),
            Column { name: "o_shippriority", sql_type: "INTEGER".into(), domain: None },
            text("o_comment", 79),
        ],
        keys: vec![primary("o_orderkey"), foreign("o_custkey", "customer", "c_custkey")],
    };
    let mut lineitem = Table {
        name: "lineitem",
        columns: vec![
            order_key("l_orderkey"),
            part_key("l_partkey"),
            supplier_key("l_suppkey"),
            integer("l_linenumber", 1, 7),
            decimal("l_quantity", "1", "50"),
            decimal("l_extendedprice", "900", "105000"),
            decimal("l_discount", "0", "0.1"),
            decimal("l_tax", "0", "0.08"),
            text("l_returnflag", 1).one_of(&["A", "N", "R"]),
            text("l_linestatus", 1).one_of(&["F", "O"]),
            date("l_shipdate"),
            date("l_commitdate"),
            date("l_receiptdate"),
            text("l_shipinstruct", 25).one_of(&["DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"]),
            text("l_shipmode", 10).one_of(&["REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"]),
            text("l_comment", 44),
        ],
        keys: vec![primary("l_orderkey, l_linenumber"), foreign("l_orderkey", "orders", "o_orderkey")],
    };
    if partsupp_has_key {
        partsupp.keys.insert(0, primary("ps_partkey, ps_suppkey"));
        lineitem.keys.push(foreign("l_partkey, l_suppkey", "partsupp", "ps_partkey, ps_suppkey"));
    }
    [region, nation, part, supplier, partsupp, customer, orders, lineitem]
}

fn integer(name: &'static str, low: u64, high: u64) -> Column {
    let sql_type = if i32::try_from(high).is_ok() { "INTEGER" } else { "BIGINT" };
    Column { name, sql_type: sql_type.into(), domain: Some(format!("BETWEEN {low} AND {high}")) }
}

fn decimal(name: &'static str, low: &str, high: &str) -> Column {
    Column { name, sql_type: "DECIMAL(15,2)".into(), domain: Some(format!("BETWEEN {low} AND {high}")) }
}

fn date(name: &'static str) -> Column {
    Column { name, sql_type: "DATE".into(), domain: Some("BETWEEN DATE '1992-01-01' AND DATE '1998-12-31'".into()) }
}

fn text(name: &'static str, bytes: u32) -> Column {
    Column { name, sql_type: format!("VARCHAR({bytes})"), domain: None }
}

impl Column {
    fn one_of(self, values: &[&str]) -> Column {
        self.composed_of(&[values], "")
    }

    /// Allows the values that are made of one word from each list.
    fn composed_of(self, lists: &[&[&str]], separator: &str) -> Column {
        let mut phrases: Vec<Vec<&str>> = vec![Vec::new()];
        for &words in lists {
            let mut longer = Vec::new();
            for phrase in &phrases {
                for &word in words {
                    longer.push([phrase.as_slice(), &[word]].concat());
                }
            }
            phrases = longer;
        }
        let values: Vec<String> = phrases.iter().map(|phrase| format!("'{}'", phrase.join(separator))).collect();
        Column { domain: Some(format!("IN ({})", values.join(", "))), ..self }
    }
}

fn primary(columns: &str) -> String {
    format!("PRIMARY KEY ({columns})")
}

fn foreign(columns: &str, table: &str, key: &str) -> String {
    format!("FOREIGN KEY ({columns}) REFERENCES {table} ({key})")
}

//! The sizes of the tables at a scale factor, found without generating them.

use tpchgen::generators::{
    CustomerGenerator, OrderGenerator, PartGenerator, PartSuppGeneratorIterator, SupplierGenerator,
};

const SUPPLIERS_PER_PART: u64 = 4;

/// Returns each table's name and exact number of rows, in the schema's order.
pub fn row_counts(scale: f64) -> [(&'static str, u64); 8] {
    let Sizes { parts, suppliers, customers, orders } = Sizes::at(scale);
    let mut lines_of_order = OrderGenerator::create_line_count_random();
    let mut line_items = 0;
    for _ in 0..orders {
        line_items += lines_of_order.next_value() as u64;
        lines_of_order.row_finished();
    }
    [
        ("region", 5),
        ("nation", 25),
        ("part", parts),
        ("supplier", suppliers),
        ("partsupp", parts * SUPPLIERS_PER_PART),
        ("customer", customers),
        ("orders", orders),
        ("lineitem", line_items),
    ]
}

/// The row counts that follow from the scale alone.
pub(crate) struct Sizes {
    pub(crate) parts: u64,
    pub(crate) suppliers: u64,
    pub(crate) customers: u64,
    pub(crate) orders: u64,
}

impl Sizes {
    pub(crate) fn at(scale: f64) -> Sizes {
        Sizes {
            parts: PartGenerator::calculate_row_count(scale, 1, 1) as u64,
            suppliers: SupplierGenerator::calculate_row_count(scale, 1, 1) as u64,
            customers: CustomerGenerator::calculate_row_count(scale, 1, 1) as u64,
            orders: OrderGenerator::calculate_row_count(scale, 1, 1) as u64,
        }
    }
}

/// Returns whether each part has four different suppliers. At some small scales the benchmark's formula repeats one.
pub(crate) fn suppliers_of_a_part_differ(scale: f64) -> bool {
    let Sizes { parts, suppliers, .. } = Sizes::at(scale);
    let supplier =
        |part: u64, number: u64| PartSuppGeneratorIterator::select_part_supplier(part as i64, number as i64, scale);
    // A part's suppliers are evenly spaced, and the spacing changes once in as many parts as there are suppliers.
    let differ = |part| (1..SUPPLIERS_PER_PART).all(|number| supplier(part, number) != supplier(part, 0));
    suppliers > 0 && (1..=parts).step_by(suppliers as usize).all(differ)
}

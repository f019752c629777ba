//! What an online owner computes in the clear. It is planned like any stage, for a protocol that has one member.

use std::ops::Range;

use orq_catalog::{Schema, SqlError, Table, with_deep_stack};
use orq_cost::{Cost, CostModel, Network};

use crate::budget::Budget;
use crate::context::{Context, PartLabel, PlanMemory, TableRead, TableSize, reads_of};
use crate::logical::{self, Expr, Names, OwnerSet, PartFilter};
use crate::operators::{DerivedTable, owner_rows};
use crate::options::{Options, SortChoice};
use crate::plan::{Built, Plan, PlanBuilder};
use crate::rewrite::Rules;
use crate::schedule::Ending;

/// An owner's computation on its own rows.
#[derive(Clone, Debug)]
pub struct Work {
    pub(super) plan: logical::Plan,
    pub(super) names: Names,
    pub(super) table: DerivedTable,
    pub(super) max_join_rows: Option<usize>,
}

/// The tables as an owner who has no peer sees them.
pub(super) struct Alone<'a> {
    pub schema: &'a Schema,
    pub sizes: &'a [TableSize],
    pub labels: &'a [Vec<PartLabel>],
    pub clear: &'a dyn CostModel,
    pub max_join_rows: Option<usize>,
}

impl Alone<'_> {
    pub fn with_builder<T>(&self, names: &Names, build: impl FnOnce(&PlanBuilder<'_>) -> T) -> T {
        let network: Network = "0ms,1000Gbit".parse().unwrap_or_default();
        let context = Context {
            model: self.clear,
            start: &Cost::new(1),
            options: &Options {
                network,
                sort: SortChoice::Auto,
                max_join_rows: self.max_join_rows,
                ..Options::default()
            },
            budget: &Budget::default(),
            memory: PlanMemory::UNLIMITED,
            parties: &[],
            tables: self.sizes,
            parts: &[],
            labels: self.labels,
            earlier_codes: &[],
            stored: &|_| false,
        };
        build(&PlanBuilder::standalone(self.schema, &context, &Rules::default(), names))
    }
}

impl Work {
    pub fn definition(&self) -> &Table {
        &self.table.definition
    }

    /// Returns the work as one owner does it. All rows are then its own, so the owner's column is a constant.
    pub fn at(&self, schema: &Schema, owner: &str) -> Work {
        let mut of_own_rows = |plan| {
            let logical::Plan::Scan { table, mut columns, parts } = plan else { return plan };
            let names_owner = columns.extract_if(.., |(_, place)| schema.tables[table].is_owner(*place));
            let constants = names_owner.map(|(id, _)| (id, Expr::text(owner))).collect();
            let is_read = if parts.owners.contains(owner) { Expr::TRUE } else { Expr::FALSE };
            let parts = PartFilter { owners: OwnerSet::of(owner), ..PartFilter::ALL };
            logical::Plan::Scan { table, columns, parts }.extend(constants).filter([is_read])
        };
        with_deep_stack(|| {
            let mut work = self.clone();
            work.plan = work.plan.rewrite(&mut of_own_rows);
            work
        })
    }

    pub fn reads(&self) -> Vec<TableRead> {
        reads_of(&self.plan)
    }

    /// The plan on tables with these rows. It delivers every row in its place, in the planes of [`planes_of`].
    pub fn plan(&self, schema: &Schema, rows: &[usize], clear: &dyn CostModel) -> Result<Plan, SqlError> {
        let sizes: Vec<TableSize> = rows.iter().map(|&rows| TableSize { rows, ..TableSize::default() }).collect();
        Budget::default().within(|| Ok(self.build(schema, &sizes, clear)?.plan))
    }

    /// The plan on tables of these sizes. Its table bounds the valid rows.
    pub(super) fn build(
        &self,
        schema: &Schema,
        sizes: &[TableSize],
        clear: &dyn CostModel,
    ) -> Result<Built<DerivedTable>, SqlError> {
        Alone { schema, sizes, labels: &[], clear, max_join_rows: self.max_join_rows }.with_builder(
            &self.names,
            |builder| {
                builder.fastest(Ending::Deliver, &|cx| Ok(owner_rows(cx, self.plan.clone(), &self.table)?.into()))
            },
        )
    }
}

/// The place of a column's NULLs among the planes of a derived table, and the places of its codes. The first column
/// is the first plane, and has no NULLs.
pub fn planes_of(table: &Table, column: usize) -> (usize, Range<usize>) {
    if column == 0 {
        return (usize::MAX, 0..1);
    }
    let null = 1 + table.columns[1..column].iter().map(|column| 1 + column.encoding.width()).sum::<usize>();
    (null, null + 1..null + 1 + table.columns[column].encoding.width())
}

//! What a query, as it is written, shows of the values in its columns.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::Schema;
use orq_policy::ColumnRef;

use crate::logical::{ColumnId, Constant, Expr, Func, NumericRange, Plan, Query, RangeAnalysis, Reducer, power_of_ten};

/// How a query uses one stored column.
#[derive(Clone, Default)]
pub struct ColumnUse {
    /// The stored columns that it is equated with. After a join of a table with itself, it may be one of them.
    pub partners: BTreeSet<ColumnRef>,
    /// Whether it is equated with anything but a constant.
    pub is_joined: bool,
    /// The constant texts that it is equated with.
    pub texts: BTreeSet<String>,
    /// Whether it is an operand of `<`, or of a function of text such as `LIKE`.
    pub is_inspected: bool,
    /// Whether rows are grouped by it, and not also by a key of its table.
    pub is_category: bool,
    /// Whether its own table's rows are grouped by it or its distinct values counted, which is pointless for a key.
    pub repeats: bool,
    pub is_tested_for_null: bool,
}

pub struct Usage {
    plan: Plan,
    /// The stored column that each of these columns of the plan passes on unchanged.
    origins: BTreeMap<ColumnId, ColumnRef>,
    columns: BTreeMap<ColumnRef, ColumnUse>,
    /// The comparisons that the schema does not decide.
    comparisons: Vec<Comparison>,
}

/// `left < right`, or `left = right`.
struct Comparison {
    left: Expr,
    right: Expr,
    is_equality: bool,
}

impl Usage {
    pub fn of(query: Query, schema: &Schema) -> Usage {
        let mut usage = Usage {
            plan: Plan::default(),
            origins: BTreeMap::new(),
            columns: BTreeMap::new(),
            comparisons: Vec::new(),
        };
        let mut plan = query.plan;
        usage.note_plan(&mut plan, schema);
        let keys = query.selection.order.iter().map(|key| &key.expr);
        for expr in query.outputs.iter().map(|output| &output.expr).chain(keys) {
            usage.note_expr(expr, true);
        }
        let ranges = RangeAnalysis::of_plan(&plan, schema);
        usage.comparisons.retain(|comparison| !comparison.is_decided(&ranges));
        Usage { plan, ..usage }
    }

    pub fn column(&self, column: ColumnRef) -> ColumnUse {
        self.columns.get(&column).cloned().unwrap_or_default()
    }

    /// Whether narrower ranges leave every comparison open. Nobody asks for `x < 0` who knows that no `x` is negative.
    pub fn agrees_with(&self, narrowed: &Schema) -> bool {
        let ranges = RangeAnalysis::of_plan(&self.plan, narrowed);
        !self.comparisons.iter().any(|comparison| comparison.is_decided(&ranges))
    }

    fn origin(&self, expr: &Expr) -> Option<ColumnRef> {
        self.origins.get(&expr.as_column()?).copied()
    }

    fn use_of(&mut self, expr: &Expr) -> Option<&mut ColumnUse> {
        let column = self.origin(expr)?;
        Some(self.columns.entry(column).or_default())
    }

    fn note_alias(&mut self, id: ColumnId, expr: &Expr) {
        if let Some(column) = self.origin(expr) {
            self.origins.insert(id, column);
        }
    }

    fn note_plan(&mut self, plan: &mut Plan, schema: &Schema) {
        for input in plan.inputs_mut() {
            self.note_plan(input, schema);
        }
        match &*plan {
            Plan::Scan { table, columns, .. } => {
                let shared = columns.iter().filter(|(_, column)| !schema.tables[*table].is_owner(*column));
                self.origins.extend(shared.map(|&(id, column)| (id, ColumnRef { table: *table, column })));
            }
            Plan::Extend { columns, .. } => {
                for (id, expr) in columns {
                    self.note_alias(*id, expr);
                }
            }
            Plan::Aggregate { input, keys, aggregates } => {
                let is_of_one_table = input.tables().len() == 1;
                self.note_grouping(keys.iter().map(|(_, key)| key), is_of_one_table, schema);
                for (id, key) in keys {
                    self.note_alias(*id, key);
                }
                for (id, aggregate) in aggregates {
                    if aggregate.reducer == Reducer::Only {
                        self.note_alias(*id, &aggregate.argument);
                    }
                    for expr in &aggregate.distinct {
                        if let Some(used) = self.use_of(expr) {
                            used.repeats |= is_of_one_table;
                        }
                    }
                }
            }
            Plan::Window { input, partition, .. } => self.note_grouping(partition, input.tables().len() == 1, schema),
            // What is asked of a union is asked of each input, and no origin says so.
            Plan::Union { inputs, .. } => {
                for expr in inputs.iter().flat_map(|(_, exprs)| exprs) {
                    if let Some(used) = self.use_of(expr) {
                        used.is_inspected = true;
                        used.is_tested_for_null = true;
                    }
                }
            }
            _ => {}
        }
        // The binder adds tests for NULL to a subquery, and they say nothing of the data.
        let is_written = !matches!(plan, Plan::GroupJoin { .. });
        for expr in plan.exprs_mut() {
            self.note_expr(expr, is_written);
        }
    }

    fn note_grouping<'a>(&mut self, keys: impl IntoIterator<Item = &'a Expr>, is_of_one_table: bool, schema: &Schema) {
        let stored = BTreeSet::from_iter(keys.into_iter().filter_map(|key| self.origin(key)));
        for &column in &stored {
            let is_grouped =
                |key: &Vec<usize>| key.iter().all(|&place| stored.contains(&ColumnRef { column: place, ..column }));
            if !schema.tables[column.table].keys.iter().any(is_grouped) {
                let used = self.columns.entry(column).or_default();
                used.is_category = true;
                used.repeats |= is_of_one_table;
            }
        }
    }

    fn note_expr(&mut self, expr: &Expr, is_written: bool) {
        let Some((func, args)) = expr.as_call() else { return };
        let mut compare = |left: &Expr, right: &Expr, is_equality| {
            self.comparisons.push(Comparison { left: left.clone(), right: right.clone(), is_equality });
        };
        match (func, args) {
            (Func::Less, [left, right]) => compare(left, right, false),
            (Func::Abs, [number]) => compare(number, &Expr::integer(0), false),
            (Func::Greatest | Func::Least, [left, right]) => {
                compare(left, right, false);
                compare(right, left, false);
            }
            (Func::Equal | Func::Same, [left, right]) => {
                compare(left, right, true);
                self.note_equality(left, right);
                self.note_equality(right, left);
            }
            _ => {}
        }
        for (position, arg) in args.iter().enumerate() {
            if let Some(used) = self.use_of(arg) {
                let tests_for_null = func == Func::IsNull || (func == Func::Coalesce && position + 1 < args.len());
                used.is_tested_for_null |= tests_for_null && is_written;
                used.is_inspected |= matches!(func, Func::Less | Func::Text(_));
            }
            self.note_expr(arg, is_written);
        }
    }

    fn note_equality(&mut self, own: &Expr, other: &Expr) {
        let partner = self.origin(other);
        let Some(used) = self.use_of(own) else { return };
        used.partners.extend(partner);
        used.is_joined |= !other.is_constant();
        if let Expr::Constant(Constant::Text(text)) = other {
            used.texts.insert(text.clone());
        }
    }
}

impl Comparison {
    /// Whether the operands' ranges give it the same result in every row.
    fn is_decided(&self, ranges: &RangeAnalysis) -> bool {
        let (Some(left), Some(right)) = (ranges.of(&self.left), ranges.of(&self.right)) else { return false };
        let ends = |range: &NumericRange, other: &NumericRange| {
            let factor = power_of_ten(other.scale);
            (&range.low * &factor, &range.high * factor)
        };
        let (left_low, left_high) = ends(&left, &right);
        let (right_low, right_high) = ends(&right, &left);
        left_high < right_low || left_low > right_high || (left_low == right_high && !self.is_equality)
    }
}

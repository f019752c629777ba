//! Privacy units: the people or the owners that a relation's rows are about.
//!
//! People are counted for each scan apart. Otherwise a self-join or a union could hide one person's rows among others'
//! that add nothing.

use orq_policy::{Counted, Strictness};

use crate::logical::{ColumnId, ColumnSet, Expr, Func, exprs_of};

/// Follows the people or the owners of one scan of a table that has a threshold.
#[derive(Clone, Debug)]
pub(super) struct PrivacyUnit {
    pub counted: Counted,
    pub strictness: Strictness,
    /// These columns name the owner of all that a row holds or tells of the scan.
    pub owner_columns: ColumnSet,
    /// Whether an outer join may have filled the scan's columns with NULLs.
    pub is_optional: bool,
    /// The people of some rows are those of all the contributions, added up.
    pub contributions: Vec<Contribution>,
    /// In a branch of a union, this is true on the rows that tell of that branch. A group may well have none of them.
    pub branch: Option<Expr>,
    /// The lists of values that decide who a row's person is, beginning with the person's own columns. Each value is
    /// given by all the columns that equal it. There are none if a row may have several people.
    determinants: Vec<Vec<ColumnSet>>,
}

/// One way in which rows stand for people.
#[derive(Clone, Debug)]
pub(super) struct Contribution {
    /// This is true on the rows that stand for people in this way.
    pub counts: Expr,
    /// Rows that agree in these stand for the same people.
    pub identity: Vec<Expr>,
    pub multiplicity: Multiplicity,
}

/// How many people one row stands for.
#[derive(Clone, Debug)]
pub(super) enum Multiplicity {
    One,
    /// The matches of a key. A person may be in several such sets, so these give lower bounds on the people of many.
    Many {
        /// This many of its people count here and in no set of another identity.
        own: Expr,
        /// It has this many people.
        all: Expr,
        /// This is one of its people, where `own` may be less than `all`.
        sample: Option<Expr>,
    },
    /// A group that has met the threshold, if its row is certain.
    Enough {
        /// Where this is true, it has not, and is certain only for having the analyst's own rows.
        is_exempt: Option<Expr>,
    },
    /// The rows that hold something of one owner. Each owner but the analyst has such a contribution.
    Owner,
}

impl Contribution {
    /// Each value of these columns is one person, and NULL is nobody.
    fn named(identity: &[ColumnId]) -> Contribution {
        let identity = exprs_of(identity);
        Contribution {
            counts: Expr::all(identity.iter().map(Expr::is_present)),
            identity,
            multiplicity: Multiplicity::One,
        }
    }

    pub fn enough(counts: Expr, is_exempt: Option<Expr>) -> Contribution {
        Contribution { counts, identity: Vec::new(), multiplicity: Multiplicity::Enough { is_exempt } }
    }

    pub fn owner(counts: Expr) -> Contribution {
        Contribution { counts, identity: Vec::new(), multiplicity: Multiplicity::Owner }
    }

    /// Returns the condition under which a row is a group that is exempt from the threshold and has not met it.
    pub fn is_exempt(&self) -> Expr {
        match &self.multiplicity {
            Multiplicity::Enough { is_exempt: Some(is_exempt) } => Expr::all([self.counts.clone(), is_exempt.clone()]),
            _ => Expr::FALSE,
        }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let mut exprs = vec![&mut self.counts];
        exprs.extend(&mut self.identity);
        match &mut self.multiplicity {
            Multiplicity::Many { own, all, sample } => exprs.extend([own, all].into_iter().chain(sample)),
            Multiplicity::Enough { is_exempt } => exprs.extend(is_exempt),
            Multiplicity::One | Multiplicity::Owner => {}
        }
        exprs
    }
}

impl PrivacyUnit {
    /// Returns the unit of a scan, whose `identity` columns name each row's person.
    pub fn of_people(counted: Counted, strictness: Strictness, identity: &[ColumnId]) -> PrivacyUnit {
        PrivacyUnit {
            counted,
            strictness,
            owner_columns: ColumnSet::new(),
            is_optional: false,
            contributions: vec![Contribution::named(identity)],
            branch: None,
            determinants: vec![identity.iter().map(|&column| [column].into()).collect()],
        }
    }

    /// Returns the unit of a scan, whose column `owner` names each row's owner. Only the `others` count.
    pub fn of_owners(counted: Counted, strictness: Strictness, owner: ColumnId, others: &[&str]) -> PrivacyUnit {
        let contribution = |name: &&str| Contribution::owner(Expr::from(owner).with(Func::Equal, &Expr::text(*name)));
        let contributions = others.iter().map(contribution).collect();
        PrivacyUnit { contributions, ..PrivacyUnit::of_people(counted, strictness, &[owner]) }
    }

    /// Returns the unit of groups that were held against these units' thresholds. A key names a group's owner only if
    /// it does so for all the units.
    pub fn of_groups(
        checked: &[PrivacyUnit],
        keys: &[(ColumnId, Expr)],
        is_exempt: Option<Expr>,
    ) -> Option<PrivacyUnit> {
        let strictest = checked.iter().max_by_key(|unit| unit.strictness.at_least)?;
        let mut groups = strictest.with_contributions(vec![Contribution::enough(Expr::TRUE, is_exempt)], None);
        let names_owner = |key: &Expr| checked.iter().all(|unit| unit.is_owner_column(key));
        groups.owner_columns = keys.iter().filter(|(_, key)| names_owner(key)).map(|(id, _)| *id).collect();
        Some(groups)
    }

    /// Returns the same unit on rows that each stand for several people.
    pub fn with_contributions(&self, contributions: Vec<Contribution>, branch: Option<Expr>) -> PrivacyUnit {
        PrivacyUnit {
            counted: self.counted.clone(),
            strictness: self.strictness,
            owner_columns: self.owner_columns.clone(),
            is_optional: self.is_optional,
            contributions,
            branch,
            determinants: Vec::new(),
        }
    }

    pub fn is_owner_column(&self, expr: &Expr) -> bool {
        expr.as_column().is_some_and(|column| self.owner_columns.contains(&column))
    }

    /// Whether it counts owners, and some rows may have one.
    pub fn has_owners(&self) -> bool {
        self.contributions.iter().any(|contribution| matches!(contribution.multiplicity, Multiplicity::Owner))
    }

    /// Whether each row has at most one person or owner.
    pub fn is_of_individuals(&self) -> bool {
        if self.counted.is_owners() {
            return !self.determinants.is_empty();
        }
        self.contributions.iter().all(|contribution| matches!(contribution.multiplicity, Multiplicity::One))
    }

    pub fn is_of_groups(&self) -> bool {
        !self.contributions.is_empty()
            && self
                .contributions
                .iter()
                .all(|contribution| matches!(contribution.multiplicity, Multiplicity::Enough { .. }))
    }

    /// Returns the condition under which one row by itself meets the threshold.
    pub fn has_enough_in_row(&self) -> Expr {
        let mut ways = Vec::from_iter(self.branch.as_ref().map(Expr::is_not_true));
        let mut owners = Expr::integer(0);
        for Contribution { counts, multiplicity, .. } in &self.contributions {
            match multiplicity {
                Multiplicity::One => {}
                Multiplicity::Many { all, .. } => ways.push(Expr::all([counts.clone(), self.is_met_by(all)])),
                Multiplicity::Enough { .. } => ways.push(counts.clone()),
                Multiplicity::Owner => owners = owners.with(Func::Add, &one_if(counts)),
            }
        }
        ways.push(self.is_met_by(&owners));
        Expr::any(ways)
    }

    pub fn is_met_by(&self, people: &Expr) -> Expr {
        people.with(Func::Less, &Expr::integer(self.strictness.at_least)).negated()
    }

    /// Whether rows that agree in these columns have at most one person.
    pub fn is_fixed_by(&self, columns: &ColumnSet) -> bool {
        self.determinant_among(columns).is_some()
    }

    pub fn determinant_among(&self, columns: &ColumnSet) -> Option<Vec<ColumnId>> {
        self.determinants.iter().find_map(|determinant| among(determinant, columns))
    }

    /// Records that no two of the scan's rows agree in these columns.
    pub fn learn_key(&mut self, key: &ColumnSet) {
        self.determinants.push(key.iter().map(|&column| [column].into()).collect());
    }

    /// Records that the column `id` holds `expr` wherever there is a person.
    pub fn learn_alias(&mut self, id: ColumnId, expr: &Expr) {
        let Some(column) = expr.as_column() else { return };
        let known = self.determinants.iter_mut().flatten().chain([&mut self.owner_columns]);
        for aliases in known.filter(|aliases| aliases.contains(&column)) {
            aliases.insert(id);
        }
    }

    /// Records that the conditions hold wherever there is a person.
    pub fn learn(&mut self, conditions: &[Expr]) {
        for condition in conditions {
            if let Some((Func::Equal, [a @ Expr::Column(left), b @ Expr::Column(right)])) = condition.as_call() {
                self.learn_alias(*left, b);
                self.learn_alias(*right, a);
            }
            // A contribution that no row can have need not be counted.
            let contrary = condition.negated();
            self.contributions.retain(|contribution| !contribution.counts.terms(Func::And).contains(&contrary));
        }
    }

    /// The unit has people only in the rows of an outer join that are `matched`. The others tell of every branch of a
    /// union, by having no match in any.
    pub fn confine(&mut self, matched: &Expr) {
        self.is_optional = true;
        for contribution in &mut self.contributions {
            contribution.counts = Expr::all([matched.clone(), contribution.counts.clone()]);
        }
        if let Some(branch) = &mut self.branch {
            *branch = Expr::any([matched.negated(), branch.clone()]);
        }
    }

    /// If rows look up the person by some of these `stored` columns, has those name the person, with a match or
    /// without. Returns whether they do. An owner counts only where it has a match.
    pub fn name_by(&mut self, stored: &ColumnSet) -> bool {
        if self.counted.is_owners() {
            return false;
        }
        let Some(identity) = self.determinants.first().and_then(|person| among(person, stored)) else { return false };
        self.contributions = vec![Contribution::named(&identity)];
        // Other aliases are NULL where there is no match.
        self.determinants.truncate(1);
        for aliases in &mut self.determinants[0] {
            aliases.retain(|column| stored.contains(column));
        }
        true
    }

    /// That a key has no match is a fact about somebody too. So where `matched` is false, each key counts as a person.
    /// It does not count as an owner, since any one of them may be all that decides which keys have a match.
    pub fn count_unmatched(&mut self, keys: &[ColumnId], matched: &Expr) {
        if !keys.is_empty() && !self.counted.is_owners() {
            let named = Contribution::named(keys);
            let counts = Expr::all([matched.negated(), named.counts.clone()]);
            self.contributions.push(Contribution { counts, ..named });
            self.determinants.clear();
        }
    }
}

pub(super) fn one_if(condition: &Expr) -> Expr {
    Expr::when(condition.clone(), Expr::integer(1), Expr::integer(0))
}

/// Returns one of `columns` for each value of the determinant, if there is one for all.
fn among(determinant: &[ColumnSet], columns: &ColumnSet) -> Option<Vec<ColumnId>> {
    determinant.iter().map(|aliases| aliases.intersection(columns).next().copied()).collect()
}

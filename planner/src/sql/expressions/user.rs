//! `current_user`. The analyst's name is a public constant, so every member makes the same plan.

use orq_catalog::SqlError;

use crate::logical::Expr;
use crate::sql::scope::Binder;
use crate::sql::types::{Type, Typed};

impl Binder<'_> {
    /// Binds a function for which [`reads_user`](crate::logical::reads_user) holds.
    pub fn current_user(&mut self, name: &str) -> Result<Typed, SqlError> {
        // Only queries and views are bound with a clock.
        if self.clock.is_none() {
            return Err(SqlError::new(format!("{name} is allowed only in a query or a view")));
        }
        self.reads_user = true;
        let analyst = self.analyst.unwrap_or("analyst");
        let bytes = self.schema.text_bytes.max(analyst.len() as u32);
        let value = Typed::new(Expr::text(analyst), Type::Text { bytes });
        Ok(if self.analyst.is_some() { value } else { self.open_value(value) })
    }
}
